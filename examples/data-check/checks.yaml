# yaml-language-server: $schema=../../schemas/definition.json
apiVersion: tallyline/v1
kind: Resource
metadata: {name: shop}
spec: {type: files, path: files}
---
# yaml-language-server: $schema=../../schemas/definition.json
apiVersion: tallyline/v1
kind: DataCheck
metadata: {name: orders, owner: sales, tags: [daily]}
spec:
  resourceId: shop
  schedule: "*/15 * * * *"
  checks:
    - name: revenue
      sql: SELECT SUM(total) FROM orders
      compareType: BETWEEN
      minValue: 100
      maxValue: 10000
      variable: revenue
    - name: two-days
      type: COUNT
      sql: SELECT DISTINCT placed_on FROM orders
      expected: 2
    - name: something-is-paid
      type: EXISTS
      sql: SELECT 1 FROM orders WHERE status = 'paid'
      expected: true
    - name: no-large-open-orders
      type: EMPTY
      level: WARN
      sql: SELECT id, total FROM orders WHERE status = 'open' AND total > ${large}
  variables: {large: 100}
  handlers: [{type: VARIABLE}]
---
# yaml-language-server: $schema=../../schemas/definition.json
apiVersion: tallyline/v1
kind: DataCheck
metadata: {name: paid-orders}
spec:
  resourceId: shop
  checks:
    - name: below-revenue
      sql: SELECT SUM(total) FROM orders WHERE status = 'paid'
      compareType: LE
      expected: ${tasks.orders.revenue}
