# Four batches against an API that allows two requests at a time.
# Input: {"baseUrl": "..."}
name: reindex-regions
nodes:
  - node_id: batches
    node_type: ParallelFork
    config: {FailFast: false, MaxParallelism: 2}
    connections: {success: [north, east, south, west]}

  - node_id: north
    node_type: HttpRequest
    config: {method: POST, url: "{{ $json.baseUrl }}/reindex", body: {region: north}}
    connections: {success: [reindexed]}

  - node_id: east
    node_type: HttpRequest
    config: {method: POST, url: "{{ $json.baseUrl }}/reindex", body: {region: east}}
    connections: {success: [reindexed]}

  - node_id: south
    node_type: HttpRequest
    config: {method: POST, url: "{{ $json.baseUrl }}/reindex", body: {region: south}}
    connections: {success: [reindexed]}

  - node_id: west
    node_type: HttpRequest
    config: {method: POST, url: "{{ $json.baseUrl }}/reindex", body: {region: west}}
    connections: {success: [reindexed]}

  - node_id: reindexed
    node_type: ParallelJoin
