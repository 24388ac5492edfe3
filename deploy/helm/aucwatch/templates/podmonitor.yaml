{{- if .Values.monitoring.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  {{- with .Values.monitoring.labels }}
  labels: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    matchLabels: {aucwatch: scrape}
  # The shared daemon and each application's sidecars become jobs of their own, with alerts of their own.
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    {{- range list "aucwatch" (include "aucwatch.port" .) | uniq }}
    - port: {{ . }}
      interval: 30s
      # A pod's own `version` or `model` label must not displace the model's.
      honorLabels: true
      {{- with $.Values.monitoring.tokenKey | default $.Values.tokens.read }}
      authorization:
        credentials: {name: {{ $.Values.tokens.secret }}, key: {{ . }}}
      {{- end }}
      {{- if eq . "aucwatch-tls" }}{{ with $.Values.tls }}
      scheme: https
      tlsConfig:
        serverName: {{ $.Release.Name }}.{{ $.Release.Namespace }}.svc
        ca: {secret: {name: {{ .secret }}, key: ca.crt}}
        {{- if .clientCertificates }}
        cert: {secret: {name: {{ .secret }}, key: tls.crt}}
        keySecret: {name: {{ .secret }}, key: tls.key}
        {{- end }}
      {{- end }}{{ end }}
    {{- end }}
{{- end }}
