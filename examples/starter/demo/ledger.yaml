# yaml-language-server: $schema=../schemas/definition.json
apiVersion: tallyline/v1
kind: Checklist
metadata:
  name: ledger
  owner: finance
  tags: [sales]
  description: The ledger agrees with the orders, row by row.
spec:
  lists:
    left: {resourceId: shop, table: orders}
    right: {resourceId: shop, table: ledger}
    keys: [{left: id, right: order_id}]
  checks:
    - {name: total, observed: {column: total}, expected: {column: amount}, allowCorrection: true}
  review: {timeout: 48h}
