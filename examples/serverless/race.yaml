# A user is read from a service, retried if it is down, against a fallback that answers after five seconds.
#   orchestrator run examples/serverless/race.yaml --input '{"base": "http://localhost:8000", "id": 7}'
document:
  dsl: 1.0.3
  namespace: shop
  name: user-or-guest
  version: 1.0.0
do:
  - lookUp:
      fork:
        compete: true
        branches:
          - service:
              try:
                - getUser:
                    call: http
                    with:
                      method: get
                      endpoint: "{base}/users/{id}"
              catch:
                when: $error.status >= 500
                retry:
                  delay: {milliseconds: 250}
                  backoff: {exponential: {}}
          - fallback:
              do:
                - patience:
                    wait: PT5S
                - guest:
                    set: {name: Guest}
output:
  as: .name
