# yaml-language-server: $schema=schemas/definition.json
apiVersion: tallyline/v1
kind: Resource
metadata:
  name: shop
  description: A small sample database.
spec:
  type: sqlite
  path: data/shop.db
  # For your own database, set TALLYLINE_SECRET_SHOP_URL and write:
  #   type: postgres
  #   url: ${secret.SHOP_URL}
