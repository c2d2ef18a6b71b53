# yaml-language-server: $schema=../../schemas/definition.json
apiVersion: tallyline/v1
kind: Resource
metadata: {name: shop}
spec: {type: files, path: files}
---
# yaml-language-server: $schema=../../schemas/definition.json
apiVersion: tallyline/v1
kind: TableCheck
metadata: {name: invoices}
spec:
  resourceId: shop
  table: invoices
  schedule: every 1h
  checks:
    - {type: NOT_NULL, column: customer_id, anomalyDescription: An invoice has lost its customer.}
    - {type: UNIQUE, columns: [id]}
    - {type: RANGE, column: total, minValue: 0, maxValue: 100, coverage: 0.6}
    - {type: ACCEPTED_VALUES, column: status, values: [open, paid]}
    - {type: PATTERN, column: zip, pattern: '^[0-9]{5}$'}
    - {type: LENGTH, column: zip, minValue: 5, maxValue: 10}
    - {type: REFERENCES, column: customer_id, to: {table: customers, column: id}}
    - {type: EXPRESSION, sql: paid_at >= created_at, filter: "status = 'paid'"}
    - {type: ROW_COUNT, compareType: GT, expected: 0}
    - {type: METRIC, aggregation: AVG(total), compareType: BETWEEN, minValue: 10, maxValue: 80}
    # The sample is old, so this one warns.
    - {type: FRESHNESS, column: created_at, maxAge: 6h, level: WARN}
    - {type: SCHEMA, columns: [id, total]}
