# yaml-language-server: $schema=../schemas/definition.json
apiVersion: tallyline/v1
kind: DataCheck
metadata:
  name: orders-short
  description: This one fails, because `orders_short` has only two rows.
spec:
  resourceId: shop
  schedule: every 1m
  checks:
    - name: three-orders
      sql: SELECT COUNT(*) FROM orders_short
      expected: 3
