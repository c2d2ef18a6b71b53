# yaml-language-server: $schema=../../schemas/definition.json
apiVersion: tallyline/v1
kind: Resource
metadata: {name: shop}
spec: {type: files, path: files}
---
# yaml-language-server: $schema=../../schemas/definition.json
apiVersion: tallyline/v1
kind: Template
metadata: {name: keyed}
spec:
  kind: TableCheck
  parameters: {key: id}
  properties:
    resourceId: shop
    schedule: "0 6 * * *"
    checks:
      - {type: NOT_NULL, column: "${param.key}"}
      - {type: UNIQUE, columns: ["${param.key}"]}
---
# yaml-language-server: $schema=../../schemas/definition.json
apiVersion: tallyline/v1
kind: TableCheck
metadata: {name: customers}
spec: {template: keyed, table: customers}
---
# yaml-language-server: $schema=../../schemas/definition.json
# Each run checks one day. Try `--at 2026-03-03`, which checks 2 March.
apiVersion: tallyline/v1
kind: TableCheck
metadata: {name: orders}
spec:
  template: keyed
  with: {key: order_id}
  table: orders
  period: DAY
  filter: placed_on >= ${period.start} AND placed_on < ${period.end}
  allowEmpty: true
  extraChecks:
    - {type: ROW_COUNT, compareType: GT, expected: 0, level: WARN}
