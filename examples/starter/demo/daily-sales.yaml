# yaml-language-server: $schema=../schemas/definition.json
apiVersion: tallyline/v1
kind: TableCheck
metadata:
  name: daily-sales
  owner: finance
  tags: [sales, daily]
  description: |
    Each morning, **yesterday's sales** should look like any other day's.
    A quiet day only warns: first ask whether the shop was shut.
spec:
  resourceId: shop
  table: sales
  schedule: "0 6 * * *"
  period: DAY
  filter: day >= ${period.start} AND day < ${period.end}
  checks:
    - {name: revenue, type: METRIC, aggregation: SUM(total), compareType: BETWEEN, minValue: 1500, maxValue: 6000, level: WARN}
    - {name: plausible-totals, type: RANGE, column: total, minValue: 1, maxValue: 500, level: WARN}
