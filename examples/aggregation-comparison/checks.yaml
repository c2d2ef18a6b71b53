# yaml-language-server: $schema=../../schemas/definition.json
apiVersion: tallyline/v1
kind: Resource
metadata: {name: warehouse}
spec: {type: files, path: warehouse}
---
# yaml-language-server: $schema=../../schemas/definition.json
apiVersion: tallyline/v1
kind: Resource
metadata: {name: exports}
spec: {type: files, path: exports}
---
# yaml-language-server: $schema=../../schemas/definition.json
apiVersion: tallyline/v1
kind: AggregationComparison
metadata: {name: totals-match-lines, description: Invoice totals equal the sum of their lines.}
spec:
  target: {resourceId: warehouse, table: invoices, aggregation: SUM(total), filter: "id >= ${first}"}
  reference: {table: invoice_lines, aggregation: SUM(unit_price * quantity), filter: "invoice_id >= ${first}"}
  variables: {first: 1}
---
# yaml-language-server: $schema=../../schemas/definition.json
apiVersion: tallyline/v1
kind: AggregationComparison
metadata: {name: totals-match-ledger, description: The ledger that accounting exports has the same total.}
spec:
  target: {resourceId: warehouse, table: invoices, aggregation: SUM(total)}
  reference: {resourceId: exports, table: ledger.csv, aggregation: SUM(amount)}
  tolerance: 0.01
