# The alerts of aucwatch, for Prometheus 2.42 or later. docs/alerts.md has a runbook entry for each.
# After a change, run deploy/generate, which copies them into the PrometheusRule in rules.yaml.
#
# An alert keeps only cluster, namespace and job of a target's labels, so it stays the same alert on a new pod.
# Its links start with the external labels aucwatch_url and aucwatch_runbook_url, and are empty without them.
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

      # When the model was last watched, or else first seen.
      - record: aucwatch:watched_timestamp_seconds
        expr: |
          time() * (max by (cluster, namespace, job, model) (aucwatch_model_watched) == 1)
          or last_over_time(aucwatch:watched_timestamp_seconds[6h5m])
          and on (cluster, namespace, job, model) aucwatch_model_watched
          or last_over_time(aucwatch:watched_timestamp_seconds[6h5m])
          and on (cluster, namespace, job) aucwatch:job_incomplete
          or time() * group by (cluster, namespace, job, model) (aucwatch_model_watched)

      # The model as a whole is the version "*". It leaves out challengers, so they page on their own.
      # Only a challenger has the series aucwatch_champion_shared_ids.
      - record: aucwatch:model_auc_dropped
        labels: {version: "*"}
        expr: max by (cluster, namespace, job, model) (aucwatch_model_drift_firing{signal=~"sequential|early"}) == 1

      - record: aucwatch:serving_auc_dropped
        expr: aucwatch:auc_dropped == 1 and aucwatch:serving == 1

      # One fall is one page. Whichever pages first, a version or the model as a whole, lasts until both have recovered.
      # This is the last evaluation's page, where the other of the two now shows the fall.
      - record: aucwatch:shared_page
        expr: |
          max by (cluster, namespace, job, model, version) (
            ALERTS{alertname="AucwatchAUCDropped", alertstate="firing"}
            unless on (cluster, namespace, job, model, version) aucwatch_champion_shared_ids
          )
          and on (cluster, namespace, job, model) aucwatch:model_auc_dropped
          or max by (cluster, namespace, job, model, version) (
            ALERTS{alertname="AucwatchAUCDropped", alertstate="firing", version="*"}
          )
          and on (cluster, namespace, job, model) (
            aucwatch:serving_auc_dropped unless on (cluster, namespace, job, model, version) aucwatch_champion_shared_ids
          )

      # The fall that a page describes: that of all traffic if there is one, or else the deepest of a segment.
      - record: aucwatch:worst_drop
        expr: |
          topk by (cluster, namespace, job, model, version) (1,
            aucwatch_deepest_drop{segment=""} or on (cluster, namespace, job, model, version) aucwatch_deepest_drop
          )

      # The figures are looked up, and are not labels, because a changed label would be a new page. The daemon words
      # the cause. %q quotes a name for PromQL. A page without a fall of its own describes the model's worst.
      - alert: AucwatchAUCDropped
        expr: |
          max by (cluster, namespace, job, model, version) (
            aucwatch:serving_auc_dropped unless on (cluster, namespace, job, model) aucwatch:shared_page{version="*"}
            or aucwatch:serving_auc_dropped and on (cluster, namespace, job, model, version) aucwatch_champion_shared_ids
            or aucwatch:model_auc_dropped unless on (cluster, namespace, job, model) (
              aucwatch:shared_page
              or aucwatch:serving_auc_dropped unless on (cluster, namespace, job, model, version) aucwatch_champion_shared_ids
            )
            or aucwatch:shared_page
            or aucwatch:held_alerts{alertname="AucwatchAUCDropped"}
          )
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: |-
            {{ $model := printf "cluster=%q,namespace=%q,job=%q,model=%q" $labels.cluster $labels.namespace $labels.job $labels.model -}}
            {{ $fall := printf "(aucwatch:worst_drop{%s,version=%q} or on () topk(1, aucwatch:worst_drop{%s}))" $model $labels.version $model -}}
            {{ $named := $labels }}{{ range query $fall }}{{ $named = .Labels }}{{ end -}}
            Model {{ $labels.model }}{{ if eq $named.version "*" }} as a whole{{ else if $named.version }}, version {{ $named.version }},{{ end }} has ranked worse than its reference
            {{- range query $fall }}{{ with .Labels.segment }} in {{ . }}{{ end }}, by as much as {{ printf "%.3f" .Value }} of AUC{{ end }}.
          description: |-
            {{ $model := printf "cluster=%q,namespace=%q,job=%q,model=%q" $labels.cluster $labels.namespace $labels.job $labels.model -}}
            {{ $fall := printf "(aucwatch:worst_drop{%s,version=%q} or on () topk(1, aucwatch:worst_drop{%s}))" $model $labels.version $model -}}
            {{ range query $fall -}}
              {{ $stream := printf "%s,segment=%q" $model .Labels.segment -}}
              {{ .Labels.briefing }} {{ if eq .Labels.signal "early" -}}
                This is an early warning, from the labels so far. {{ range printf "min(aucwatch_projected_auc{%s})" $stream | query -}}
                  The predictions since the fall began are heading for an AUC of {{ printf "%.3f" .Value }}
                  {{- range printf "min(aucwatch_projected_auc_lower{%s})" $stream | query }} ({{ printf "%.2f" .Value }}{{ end }}
                  {{- range printf "max(aucwatch_projected_auc_upper{%s})" $stream | query }} to {{ printf "%.2f" .Value }}){{ end }}. {{ end -}}
              {{ else -}}
                {{ range printf "bottomk(1, aucwatch_auc{%s,version=%q} or on () aucwatch_model_auc{%s})" $stream .Labels.version $stream | query -}}
                  Its lowest window, {{ .Labels.window }}, has an AUC of {{ printf "%.3f" .Value }}. {{ end -}}
              {{ end -}}
            {{ end -}}
            The status page has the details.
          runbook: docs/alerts.md#aucwatchaucdropped
          runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchaucdropped{{ end }}'
          status_url: &version_page >-
            {{ with $externalLabels.aucwatch_url }}{{ . }}
            {{- $version := $labels.version }}
            {{- if eq $version "*" }}
            {{- range printf "topk(1, aucwatch:worst_drop{cluster=%q,namespace=%q,job=%q,model=%q,blamed_version!=''})" $labels.cluster $labels.namespace $labels.job $labels.model | query }}
            {{- $version = .Labels.blamed_version }}{{ end }}{{ end }}
            {{- if ne $version "*" }}#model={{ urlquery $labels.model }}&version={{ urlquery $version }}{{ end }}{{ end }}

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
          description: The fall is in all its traffic or in a segment. Check whether the version that serves now shares the cause.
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
          description: Other cases, a changed input or a retrain can do this, to all the traffic or a segment. Only labels can tell whether the ranking is worse.
          runbook: docs/alerts.md#aucwatchscoresshifted
          runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchscoresshifted{{ end }}'
          status_url: *version_page

      - alert: AucwatchExpectedAUCDropped
        expr: |
          group by (cluster, namespace, job, model, version) (
            aucwatch_drift_firing{signal="expected"} == 1
            and on (cluster, namespace, job, model, version) aucwatch:serving == 1
            or aucwatch:held_alerts{alertname="AucwatchExpectedAUCDropped"}
          )
        for: 10m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The scores of model {{ $labels.model }}{{ with $labels.version }}, version {{ . }},{{ end }} point to a lower AUC.'
          description: Other cases, a broken input or a retrain can do this, to all the traffic or a segment. It is judged without labels.
          runbook: docs/alerts.md#aucwatchexpectedaucdropped
          runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchexpectedaucdropped{{ end }}'
          status_url: *version_page

      - alert: AucwatchFeatureChanged
        expr: |
          group by (cluster, namespace, job, model) (
            aucwatch_model_drift_firing{signal="features"} == 1
            or aucwatch:held_alerts{alertname="AucwatchFeatureChanged"}
          )
        for: 10m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'An input of model {{ $labels.model }} has changed.'
          description: |-
            {{ range printf "topk(1, aucwatch_feature_changed{cluster=%q,namespace=%q,job=%q,model=%q,briefing!=''})" $labels.cluster $labels.namespace $labels.job $labels.model | query -}}
              {{ .Labels.briefing }} {{ end -}}
            The ranking may or may not be worse for it.
          runbook: docs/alerts.md#aucwatchfeaturechanged
          runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchfeaturechanged{{ end }}'
          status_url: &page '{{ $externalLabels.aucwatch_url }}'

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
          description: None of its windows holds both classes.
          runbook: docs/alerts.md#aucwatchaucundefined
          runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchaucundefined{{ end }}'
          status_url: *version_page

      # A model is learning normally while all its predictions still wait, or it is on course to be watched.
      - alert: AucwatchModelUnwatched
        expr: |
          group by (cluster, namespace, job, model) (
            time() - aucwatch:watched_timestamp_seconds > 14 * 86400
            and (
              min by (cluster, namespace, job, model) (aucwatch_model_ready_timestamp_seconds) < time() - 14 * 86400
              or min by (cluster, namespace, job, model) (aucwatch_model_ready_timestamp_seconds)
              > aucwatch:watched_timestamp_seconds + 400 * 86400
            )
            unless sum by (cluster, namespace, job, model) (
              aucwatch_labelled_predictions_total + aucwatch_unlabelled_predictions_total
            ) == 0
            unless aucwatch:scores_stopped == 1
            or aucwatch:held_alerts{alertname="AucwatchModelUnwatched"}
          )
        for: 15m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Model {{ $labels.model }} has had no signal that can page for two weeks.'
          description: A drop would go unseen. The status page says what each signal is waiting for.
          runbook: docs/alerts.md#aucwatchmodelunwatched
          runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchmodelunwatched{{ end }}'
          status_url: *page

      - alert: AucwatchJoinFailing
        expr: |
          group by (cluster, namespace, job, model) (
            aucwatch_join_failing == 1
            or aucwatch:held_alerts{alertname="AucwatchJoinFailing"}
          )
        for: 15m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Labels and predictions of model {{ $labels.model }} both arrive, but almost none meet.'
          description: Their ids or model names most likely differ. The status page shows a few ids from each side.
          runbook: docs/alerts.md#aucwatchjoinfailing
          runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchjoinfailing{{ end }}'
          status_url: *page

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
          summary: 'Labels for model {{ $labels.model }} have paused for unusually long, while its scores went on.'
          description: Its figures lack those labels. Where a missing label counts as negative, they go wrong once the wait ends.
          runbook: docs/alerts.md#aucwatchlabelsstalled
          runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchlabelsstalled{{ end }}'
          status_url: *page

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
          description: The model has stopped serving or is resting longer than before, or its scores no longer reach aucwatch.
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
          summary: 'aucwatch ({{ $labels.job }}) has rejected over 5% of events, or refused requests, in the last half hour.'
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
          description: Its disk, or a forwarder's spool, is most likely full. Senders that do not retry are losing events.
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
          description: It gets no events from its topics. The daemon's log gives the cause.
          runbook: docs/alerts.md#aucwatchkafkaunreachable
          runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchkafkaunreachable{{ end }}'
          status_url: *page

      # A broker that is out of reach has the alert above.
      - alert: AucwatchSourceFailing
        expr: |
          group by (cluster, namespace, job, source) (
            aucwatch_source_up{source!~"kafka:.*"} == 0
            or aucwatch_source_up == 0 unless on (cluster, namespace, job, instance) aucwatch_kafka_up == 0
            or aucwatch:held_alerts{alertname="AucwatchSourceFailing"}
          )
        for: 15m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'aucwatch ({{ $labels.job }}) cannot read the source {{ $labels.source }}.'
          description: Its events are missing, and no wait for a label ends meanwhile. The daemon's log gives the cause.
          runbook: docs/alerts.md#aucwatchsourcefailing
          runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchsourcefailing{{ end }}'
          status_url: *page

      - alert: AucwatchForwarderStuck
        expr: |
          group by (cluster, namespace, job) (
            aucwatch_forward_failing == 1 or aucwatch_forward_oldest_age_seconds > 300
            or aucwatch:held_alerts{alertname="AucwatchForwarderStuck"}
          )
        for: 10m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'A forwarder of aucwatch ({{ $labels.job }}) is not getting its events to the daemon in time.'
          description: They wait in its spool until that is full. The forwarder's log gives the cause.
          runbook: docs/alerts.md#aucwatchforwarderstuck
          runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchforwarderstuck{{ end }}'

      - alert: AucwatchForwarderSilent
        expr: |
          group by (cluster, namespace, job) (
            aucwatch_forwarders{state="silent"} > 0
            or aucwatch:held_alerts{alertname="AucwatchForwarderSilent"}
          )
        for: 15m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'aucwatch ({{ $labels.job }}) no longer hears from a forwarder.'
          description: Events may be left in its spool, so no wait for a label ends meanwhile. The daemon's log names it.
          runbook: docs/alerts.md#aucwatchforwardersilent
          runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchforwardersilent{{ end }}'
          status_url: *page

      - alert: AucwatchCredentialsUnusable
        expr: |
          group by (cluster, namespace, job) (
            aucwatch_credentials_usable == 0
            or aucwatch:held_alerts{alertname="AucwatchCredentialsUnusable"}
          )
        for: 5m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'aucwatch ({{ $labels.job }}) cannot use a token or certificate file, and still runs with the old one.'
          description: Its log names the file. Correct it before the next restart, and before the old certificate expires.
          runbook: docs/alerts.md#aucwatchcredentialsunusable
          runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchcredentialsunusable{{ end }}'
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
          summary: 'The pool of aucwatch ({{ $labels.job }}) lacks some replicas, pairs or labels.'
          description: Its figures may differ from those of all replicas. Its report and its log say what is missing.
          runbook: docs/alerts.md#aucwatchpoolpartial
          runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchpoolpartial{{ end }}'

      - alert: AucwatchDown
        expr: aucwatch:job_up == 0
        for: 5m
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'A daemon or pool of aucwatch ({{ $labels.job }}) cannot be scraped.'
          description: Unless another reports its models, no new alert can fire for them, and those that were firing go on.
          runbook: docs/alerts.md#aucwatchdown
          runbook_url: '{{ with $externalLabels.aucwatch_runbook_url }}{{ . }}#aucwatchdown{{ end }}'
