{{- if .Values.monitoring.rules }}
{{- $rules := regexReplaceAll "(?m)^#.*\n" (.Files.Get "files/aucwatch.rules.yaml") "" }}
{{- range $label, $url := dict "aucwatch_url" .Values.monitoring.statusUrl "aucwatch_runbook_url" .Values.monitoring.runbookUrl }}
  {{- if $url }}{{ $rules = replace (print "$externalLabels." $label) (quote $url) $rules }}{{ end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  {{- with .Values.monitoring.labels }}
  labels: {{- toYaml . | nindent 4 }}
  {{- end }}
spec: {{- nindent 2 $rules }}
{{- end }}
