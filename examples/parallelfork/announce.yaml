# Three channels at once. One that is down does not stop the others.
# Input: {"baseUrl": "...", "parcel": "P-17", "recipient": {"email": "...", "phone": "..."}}
name: announce-shipment
nodes:
  - node_id: shipped
    node_type: FormTrigger
    connections: {main: [announce]}

  - node_id: announce
    node_type: ParallelFork
    config: {FailFast: false}
    connections: {success: [mail, chat, text]}

  - node_id: mail
    node_type: EmailSmtp
    config:
      To: "{{ $json.recipient.email }}"
      Subject: "Parcel {{ $json.parcel }} is on its way"
      Body: "We handed parcel {{ $json.parcel }} to the carrier today."
    connections: {success: [announced]}

  - node_id: chat
    node_type: SlackNode
    config:
      Channel: "#dispatch"
      Text: "Parcel {{ $json.parcel }} has left the warehouse."
    connections: {success: [announced]}

  - node_id: text
    node_type: HttpRequest
    config:
      method: POST
      url: "{{ $json.baseUrl }}/texts"
      body: {to: "{{ $json.recipient.phone }}", text: "Parcel {{ $json.parcel }} is on its way."}
    connections: {success: [announced]}

  - node_id: announced
    node_type: ParallelJoin
