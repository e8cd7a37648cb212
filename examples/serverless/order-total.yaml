# Goods and shipping are priced side by side. The fork gives an array in declared order, whichever ends first.
#   orchestrator run examples/serverless/order-total.yaml \
#     --input '{"lines": [{"cents": 450, "count": 2, "grams": 800}, {"cents": 1200, "count": 1, "grams": 300}]}'
document:
  dsl: 1.0.3
  namespace: shop
  name: order-total
  version: 1.0.0
input:
  schema:
    document:
      type: object
      required: [lines]
do:
  - price:
      fork:
        branches:
          - goods:
              input:
                from: "{lines, cents: 0}"
              for:
                each: line
                in: .lines
              do:
                - addLine:
                    set:
                      cents: ${ .cents + $line.cents * $line.count }
          - shipping:
              set:
                cents: ${ if (.lines | map(.grams * .count) | add) > 1000 then 790 else 490 end }
  - total:
      set:
        goods: ${ .[0].cents }
        shipping: ${ .[1].cents }
        total: ${ map(.cents) | add }
