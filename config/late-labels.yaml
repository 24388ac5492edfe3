# yaml-language-server: $schema=schema.json
# Card fraud. Scores arrive over HTTP at once. Chargebacks come weeks later as CSV
# exports, and nobody ever reports that a payment was fine.

fields:
  id: payment_id

models:
  fraud:
    windows: [100000, 7d]
    segments: [country, channel]
    ignored_label: declined      # a declined payment has no outcome
    threshold: 0.8               # the cut-off in production
    champion: "7"
    labels:
      wait: 90d                  # optional: a later chargeback does not count

sources:
  - type: file
    path: chargebacks/*.csv      # relative to this file
    fields: {id: Payment reference, time: Reported on}
    time_format: "%d/%m/%Y"
    set: {model: fraud, label: 1}  # being listed is the label
