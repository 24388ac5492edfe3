# Routing for the alerts of aucwatch. The receivers send nothing until you give them a destination.
route:
  receiver: tickets
  # One notification for a model, however many of its versions are affected.
  group_by: [alertname, cluster, namespace, job, model]
  group_wait: 30s
  group_interval: 5m
  routes:
    - {matchers: [severity="critical"], receiver: pager}
    - {matchers: [severity="info"], receiver: notices, repeat_interval: 4d}

receivers:
  - name: pager
  - name: tickets
  - name: notices

# A cause silences its symptoms. Nothing silences a page, and no alert silences a serving version other than its own.
inhibit_rules:
  - source_matchers: [alertname="AucwatchAUCDropped"]
    target_matchers: [alertname=~"AucwatchScoresShifted|AucwatchExpectedAUCDropped|AucwatchSupersededAUCDropped"]
    equal: [cluster, namespace, job, model, version]
  - source_matchers: [alertname="AucwatchAUCDropped", version="*"]
    target_matchers: [alertname="AucwatchSupersededAUCDropped"]
    equal: [cluster, namespace, job, model]
  - source_matchers: [alertname="AucwatchExpectedAUCDropped"]
    target_matchers: [alertname="AucwatchScoresShifted"]
    equal: [cluster, namespace, job, model, version]
  - source_matchers: [alertname="AucwatchJoinFailing"]
    target_matchers: [alertname=~"AucwatchAUCUndefined|AucwatchLabelsStalled|AucwatchModelUnwatched"]
    equal: [cluster, namespace, job, model]
  - source_matchers: [alertname="AucwatchLabelsStalled"]
    target_matchers: [alertname=~"AucwatchAUCUndefined|AucwatchModelUnwatched"]
    equal: [cluster, namespace, job, model]
  - source_matchers: [alertname="AucwatchRefusingWrites"]
    target_matchers: [alertname=~"AucwatchEventsStopped|AucwatchLabelsStalled"]
    equal: [cluster, namespace, job]
