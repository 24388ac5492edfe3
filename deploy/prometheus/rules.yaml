# Written by deploy/generate. Change the chart or aucwatch.rules.yaml, and run it again.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: aucwatch
spec:
  groups:
    # One group, because each rule reads what those above it have just recorded.
    # A rule looks back 6h5m to remember through a gap of 6h, because Prometheus 3 leaves out the start of a range.
    - name: aucwatch
      rules:
        # `up`, for each target that has ever answered as a daemon or a pool, or whose job is named after it.
        - record: aucwatch:daemon_up
          expr: |
            up and (
              aucwatch_accepting_writes or aucwatch_pool_complete
              or last_over_time(aucwatch:daemon_up[6h5m]) or up{job=~"(.*/)?aucwatch"}
            )

        # A pod that cannot be scheduled is no target at all, so a job is remembered for a week after its last one.
        - record: aucwatch:job_seen_timestamp_seconds
          expr: |
            max by (cluster, namespace, job) (timestamp(aucwatch:daemon_up))
            or last_over_time(aucwatch:job_seen_timestamp_seconds[6h5m]) > time() - 7 * 86400

        - record: aucwatch:job_up
          expr: min by (cluster, namespace, job) (aucwatch:daemon_up) or 0 * aucwatch:job_seen_timestamp_seconds

        # A Kafka consumer exports nothing for a model while it is cut off from its group or catching up.
        - record: aucwatch:job_incomplete
          expr: |
            group by (cluster, namespace, job) (
              aucwatch:job_up == 0 or aucwatch_kafka_up == 0 or aucwatch_kafka_rebuilding_partitions > 0
              or aucwatch_kafka_hidden_models > 0
            )

        # Silence is not recovery: what was firing goes on while its job is incomplete and no daemon reports the model.
        # keep_firing_for covers the moments between a series going and the job being seen to be down.
        - record: aucwatch:held_alerts
          expr: |
            ALERTS{alertname=~"Aucwatch.+", alertstate="firing", model!=""}
            and on (cluster, namespace, job) aucwatch:job_incomplete
            unless on (cluster, namespace, job, model) aucwatch_serving
            or ALERTS{alertname=~"Aucwatch.+", alertstate="firing", model=""}
            and on (cluster, namespace, job) aucwatch:job_up == 0

        - record: aucwatch:serving
          expr: max by (cluster, namespace, job, model, version) (aucwatch_serving)

        - record: aucwatch:auc_dropped
          expr: max by (cluster, namespace, job, model, version) (aucwatch_drift_firing{signal=~"sequential|level"})

        # Some models score every second and some once a week, and so it is with labels. The next five rules learn
        # each model's rhythm, so that only a pause that is unusual for it raises an alert.
        - record: aucwatch:arrival_timestamp_seconds
          labels: {of: scores}
          expr: max by (cluster, namespace, job, model) (aucwatch_last_score_timestamp_seconds)

        - record: aucwatch:arrival_timestamp_seconds
          labels: {of: labels}
          expr: max by (cluster, namespace, job, model) (aucwatch_last_label_timestamp_seconds)

        # The pause that has just ended, or 0.
        - record: aucwatch:pause_seconds
          expr: |
            aucwatch:arrival_timestamp_seconds - last_over_time(aucwatch:arrival_timestamp_seconds[6h5m] offset 1s) > 0
            or 0 * aucwatch:arrival_timestamp_seconds

        # The longest pause, less a tenth of the time since: a weekend is remembered, and an outage forgotten.
        - record: aucwatch:usual_pause_seconds
          expr: |
            last_over_time(aucwatch:usual_pause_seconds[6h5m]) - aucwatch:pause_seconds / 10 > aucwatch:pause_seconds
            or aucwatch:pause_seconds
            or last_over_time(aucwatch:usual_pause_seconds[6h5m]) and on (cluster, namespace, job) aucwatch:job_incomplete

        - record: aucwatch:first_arrival_timestamp_seconds
          expr: |
            last_over_time(aucwatch:first_arrival_timestamp_seconds[6h5m]) and aucwatch:usual_pause_seconds
            or aucwatch:arrival_timestamp_seconds

        - record: aucwatch:scores_stopped
          expr: |
            max without (of) (
              time() - aucwatch:arrival_timestamp_seconds{of="scores"} > bool 2 * aucwatch:usual_pause_seconds + 3600
            )

        - alert: AucwatchAUCDropped
          expr: |
            max by (cluster, namespace, job, model, version) (
              aucwatch:auc_dropped == 1 and aucwatch:serving == 1
              or aucwatch:held_alerts{alertname="AucwatchAUCDropped"}
            )
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: 'Model {{ $labels.model }}{{ with $labels.version }}, version {{ . }},{{ end }} ranks worse than its reference.'
            description: The status page shows when the drop began, its size and the segments that fell most.
            runbook: docs/alerts.md#aucwatchaucdropped
            runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchaucdropped{{ end }}'
            status_url: &version_page >-
              {{ with $externalLabels.aucwatch_url }}{{ . }}#model={{ urlquery $labels.model -}}
              &version={{ urlquery $labels.version }}{{ end }}

        - alert: AucwatchSupersededAUCDropped
          expr: |
            max by (cluster, namespace, job, model, version) (
              aucwatch:auc_dropped == 1 and aucwatch:serving == 0
              or aucwatch:held_alerts{alertname="AucwatchSupersededAUCDropped"}
            )
          keep_firing_for: 5m
          labels: {severity: info}
          annotations:
            summary: 'Version {{ $labels.version }} of model {{ $labels.model }}, which no longer serves, ranked worse than its reference.'
            description: Its labels are ahead of its successor's, so check whether the successor shares the cause.
            runbook: docs/alerts.md#aucwatchsupersededaucdropped
            runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchsupersededaucdropped{{ end }}'
            status_url: *version_page

        - alert: AucwatchScoresShifted
          expr: |
            max by (cluster, namespace, job, model, version) (
              aucwatch_drift_firing{signal="scores"} == 1
              and on (cluster, namespace, job, model, version) aucwatch:serving == 1
              or aucwatch:held_alerts{alertname="AucwatchScoresShifted"}
            )
          for: 10m
          keep_firing_for: 5m
          labels: {severity: warning}
          annotations:
            summary: 'The scores of model {{ $labels.model }}{{ with $labels.version }}, version {{ . }},{{ end }} have shifted.'
            description: The traffic or a feature has changed. Only labels can tell whether the ranking is worse.
            runbook: docs/alerts.md#aucwatchscoresshifted
            runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchscoresshifted{{ end }}'
            status_url: *version_page

        # Predictions that are still waiting are no evidence: their labels may take weeks.
        - alert: AucwatchAUCUndefined
          expr: |
            max by (cluster, namespace, job, model, version) (
              aucwatch:serving == 1
              and on (cluster, namespace, job, model, version) (
                aucwatch_positives{segment=""} + aucwatch_negatives{segment=""} >= 100
                or aucwatch_unlabelled_predictions_total >= 100
              )
              and on (cluster, namespace, job, model) aucwatch:scores_stopped == 0
              unless on (cluster, namespace, job, model, version) aucwatch_auc{segment=""}
              or aucwatch:held_alerts{alertname="AucwatchAUCUndefined"}
            )
          for: 1h
          keep_firing_for: 5m
          labels: {severity: warning}
          annotations:
            summary: 'Model {{ $labels.model }}{{ with $labels.version }}, version {{ . }},{{ end }} has traffic but no AUC.'
            description: No window holds both classes, so a drop would go unseen.
            runbook: docs/alerts.md#aucwatchaucundefined
            runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchaucundefined{{ end }}'
            status_url: *version_page

        # Until labels have been watched for three times their mean delay, their rhythm is not known.
        - alert: AucwatchLabelsStalled
          expr: |
            max by (cluster, namespace, job, model) (
              aucwatch:arrival_timestamp_seconds{of="scores"} - ignoring (of) aucwatch:arrival_timestamp_seconds{of="labels"}
              > ignoring (of) 2 * aucwatch:usual_pause_seconds{of="labels"} + 3600
              unless (
                time() - aucwatch:first_arrival_timestamp_seconds{of="labels"}
                < ignoring (of) 3 * sum by (cluster, namespace, job, model) (aucwatch_label_delay_seconds_sum)
                / sum by (cluster, namespace, job, model) (aucwatch_label_delay_seconds_count)
              )
              or aucwatch:held_alerts{alertname="AucwatchLabelsStalled"}
            )
          for: 15m
          keep_firing_for: 5m
          labels: {severity: warning}
          annotations:
            summary: 'Labels for model {{ $labels.model }} have stopped, while its scores go on.'
            description: Its AUC describes the past until labels arrive again.
            runbook: docs/alerts.md#aucwatchlabelsstalled
            runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchlabelsstalled{{ end }}'
            status_url: &page '{{ $externalLabels.aucwatch_url }}'

        - alert: AucwatchEventsStopped
          expr: |
            max by (cluster, namespace, job, model) (
              aucwatch:scores_stopped == 1 or aucwatch:held_alerts{alertname="AucwatchEventsStopped"}
            )
          for: 15m
          keep_firing_for: 5m
          labels: {severity: warning}
          annotations:
            summary: 'No version of model {{ $labels.model }} has sent a score for unusually long.'
            description: Either the model has stopped serving, or its scores no longer reach aucwatch.
            runbook: docs/alerts.md#aucwatcheventsstopped
            runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatcheventsstopped{{ end }}'
            status_url: *page

        # A request that is refused whole, as for a wrong token, loses events that nobody can count.
        - alert: AucwatchRejectionsHigh
          expr: |
            group by (cluster, namespace, job) (
              sum by (cluster, namespace, job) (increase(aucwatch_rejected_events_total[30m])) >= 10
              > sum by (cluster, namespace, job) (increase(aucwatch_events_total[30m])) / 19
              or sum by (cluster, namespace, job) (
                increase(aucwatch_refused_requests_total{reason!="writes_refused"}[30m])
              ) >= 10
              or aucwatch:held_alerts{alertname="AucwatchRejectionsHigh"}
            )
          for: 10m
          keep_firing_for: 5m
          labels: {severity: warning}
          annotations:
            summary: 'aucwatch ({{ $labels.job }}) is rejecting over 5% of events, or refusing requests.'
            description: The figures leave those events out. The daemon's log gives the place and the cause.
            runbook: docs/alerts.md#aucwatchrejectionshigh
            runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchrejectionshigh{{ end }}'
            status_url: *page

        - alert: AucwatchRefusingWrites
          expr: |
            group by (cluster, namespace, job) (
              aucwatch_accepting_writes == 0 or aucwatch:held_alerts{alertname="AucwatchRefusingWrites"}
            )
          for: 5m
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: 'aucwatch ({{ $labels.job }}) cannot write its state, and takes no events.'
            description: Its disk is most likely full. Senders that do not retry are losing events.
            runbook: docs/alerts.md#aucwatchrefusingwrites
            runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchrefusingwrites{{ end }}'
            status_url: *page

        - alert: AucwatchKafkaUnreachable
          expr: |
            group by (cluster, namespace, job) (
              aucwatch_kafka_up == 0 or aucwatch:held_alerts{alertname="AucwatchKafkaUnreachable"}
            )
          for: 15m
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: 'aucwatch ({{ $labels.job }}) cannot read from Kafka.'
            description: The models on its topics are not being watched. The daemon's log gives the cause.
            runbook: docs/alerts.md#aucwatchkafkaunreachable
            runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchkafkaunreachable{{ end }}'
            status_url: *page

        - alert: AucwatchReloadFailed
          expr: |
            group by (cluster, namespace, job) (
              aucwatch_config_last_reload_successful == 0 or aucwatch:held_alerts{alertname="AucwatchReloadFailed"}
            )
          for: 5m
          keep_firing_for: 5m
          labels: {severity: warning}
          annotations:
            summary: 'aucwatch ({{ $labels.job }}) refused its new config, and still runs with the old one.'
            description: The daemon's log names the mistake. Correct it before the next restart, which it may stop.
            runbook: docs/alerts.md#aucwatchreloadfailed
            runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchreloadfailed{{ end }}'
            status_url: *page

        # A rollout makes a pool partial for a few minutes.
        - alert: AucwatchPoolPartial
          expr: |
            group by (cluster, namespace, job) (
              aucwatch_pool_complete == 0 or aucwatch:held_alerts{alertname="AucwatchPoolPartial"}
            )
          for: 15m
          keep_firing_for: 5m
          labels: {severity: warning}
          annotations:
            summary: 'The pool of aucwatch ({{ $labels.job }}) covers only a part of the traffic.'
            description: Its figures may differ from those of all replicas. Its report and its log say what is missing.
            runbook: docs/alerts.md#aucwatchpoolpartial
            runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchpoolpartial{{ end }}'

        - alert: AucwatchDown
          expr: aucwatch:job_up == 0
          for: 5m
          keep_firing_for: 5m
          labels: {severity: critical}
          annotations:
            summary: 'A daemon of aucwatch ({{ $labels.job }}) cannot be scraped.'
            description: Its models are not being watched. Alerts that were firing for them go on firing.
            runbook: docs/alerts.md#aucwatchdown
            runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchdown{{ end }}'
