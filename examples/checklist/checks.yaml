# yaml-language-server: $schema=../../schemas/definition.json
apiVersion: tallyline/v1
kind: Resource
metadata: {name: exports}
spec: {type: files, path: exports}
---
# yaml-language-server: $schema=../../schemas/definition.json
apiVersion: tallyline/v1
kind: Checklist
metadata:
  name: ledger
  description: Each invoice is in the ledger. Here two rows differ, and each list has one that the other lacks.
spec:
  lists:
    left: {resourceId: exports, table: invoices.csv}
    right: {resourceId: exports, table: ledger.csv}
    keys: [{left: invoice_id, right: id}]
    compareAll: true
  checks:
    - {name: total, observed: {column: total}, expected: {column: amount}, tolerance: 0.01, allowCorrection: true}
    - name: city
      observed: {column: city}
      expected: {column: town}
      script: observed.toUpperCase() === expected
  review: {timeout: 48h}
---
# yaml-language-server: $schema=../../schemas/definition.json
apiVersion: tallyline/v1
kind: Checklist
metadata:
  name: month-end
  description: Single values, from queries or typed in.
spec:
  checks:
    - name: as-many-entries
      observed: {resourceId: exports, sql: SELECT COUNT(*) FROM invoices}
      expected: {resourceId: exports, sql: SELECT COUNT(*) FROM ledger}
    - name: last-entry
      observed: {resourceId: exports, sql: SELECT MAX(issued) FROM ledger}
      expected: {value: 2031-03-04}
      tolerance: 1d
