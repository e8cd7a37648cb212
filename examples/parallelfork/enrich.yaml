# Three look-ups that are all needed, so the first failure cancels the rest.
# Input: {"baseUrl": "...", "supplierId": 7}
name: vet-supplier
nodes:
  - node_id: applied
    node_type: WebhookTrigger
    connections: {main: [lookUp]}

  - node_id: lookUp
    node_type: ParallelFork
    config: {FailFast: true}
    connections: {success: [registry, sanctions, deliveries]}

  - node_id: registry
    node_type: HttpRequest
    config: {url: "{{ $json.baseUrl }}/companies/{{ $json.supplierId }}"}
    connections: {success: [lookedUp]}

  - node_id: sanctions
    node_type: HttpRequest
    config: {url: "{{ $json.baseUrl }}/sanctions/{{ $json.supplierId }}"}
    connections: {success: [lookedUp]}

  - node_id: deliveries
    node_type: HttpRequest
    config: {url: "{{ $json.baseUrl }}/deliveries/{{ $json.supplierId }}"}
    connections: {success: [lookedUp]}

  - node_id: lookedUp
    node_type: ParallelJoin
    connections: {success: [fileReview]}

  - node_id: fileReview
    node_type: HttpRequest
    config:
      method: POST
      url: "{{ $json.baseUrl }}/reviews"
      body:
        company: "{{ $output.lookedUp.lane_outputs.lane_registry.name }}"
        sanctioned: "{{ $output.lookedUp.lane_outputs.lane_sanctions.listed }}"
        onTimeShare: "{{ $output.lookedUp.lane_outputs.lane_deliveries.onTime }}"
