# Two carriers are asked for a quote. The first to answer wins, and the other is cancelled.
#   orchestrator run examples/zigflow/race.yaml --input '{"parcel": "P-17"}'
document:
  dsl: 1.0.0
  taskQueue: shipping
  workflowType: first-quote
  version: 1.0.0
do:
  - request:
      set:
        requestId: ${ uuid }
  - firstQuote:
      fork:
        compete: true
        branches:
          - courier:
              do:
                - courierAnswers:
                    wait:
                      seconds: 1
                - courierQuote:
                    set: {carrier: courier, price: 14.5}
          - freight:
              do:
                - freightAnswers:
                    wait:
                      minutes: 1
                - freightQuote:
                    set: {carrier: freight, price: 9}
  - book:
      set:
        parcel: ${ $input.parcel }
        requestId: ${ $data.requestId }
        quote: ${ $output }
