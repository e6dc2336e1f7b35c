# Posts each failed submission to a chat channel. Put your notification block's id below, then:
#   export PREFECT_API_URL=http://127.0.0.1:4200/api PREFECT_API_AUTH_STRING=$(cat ~/.corral/prefect-password)
#   prefect automation create --from-file examples/notify-failures.yaml
name: Corral failures
trigger:
  type: event
  expect: [corral.submission.failed]
  posture: Reactive
  threshold: 1
actions:
  - type: send-notification
    block_document_id: 00000000-0000-0000-0000-000000000000
    subject: A submission failed
    body: "{{ event.resource.name }} failed: {{ event.payload.reason }}"
