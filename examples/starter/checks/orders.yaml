# yaml-language-server: $schema=../schemas/definition.json
apiVersion: tallyline/v1
kind: DataCheck
metadata:
  name: orders
  description: The orders are all there, and each has a customer.
spec:
  resourceId: shop
  schedule: every 1m
  checks:
    - name: three-orders
      sql: SELECT COUNT(*) FROM orders
      expected: 3
    - name: no-orphans
      type: EMPTY
      sql: SELECT * FROM orders WHERE customer_id NOT IN (SELECT id FROM customers)
