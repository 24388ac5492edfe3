# yaml-language-server: $schema=schema.json
# A credit scorecard, where more points mean less risk and outcomes are words.

fields:
  id: application.id       # a dot reaches into a JSON object
  score: points
  label: outcome
  weight: exposure

defaults:
  higher_score: negative   # a high score points to the negative class: good
  positive_label: [bad, written off]
  negative_label: good
  ignored_label: [indeterminate, not taken up]
  threshold: 620           # below this, an application is declined
  weighted: true
  windows: [5000, 90d]
  retire_after: 400d
  labels:
    wait: 365d             # a year; 12m would be twelve minutes
    release: on_maturity
  reference: {auc: 0.78}   # from the validation report
  drift:
    min_drop: 0.025        # five points of Gini
    false_alarm_every: 1_000_000
