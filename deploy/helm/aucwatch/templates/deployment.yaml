{{- if eq .Values.mode "pool" }}
{{- if not .Values.pool.targets }}{{ fail "mode pool needs pool.targets" }}{{ end }}
{{- if or .Values.tls.secret .Values.tls.clientCertificates }}
{{- fail "tls is for mode daemon" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: {{ .Release.Name }}}
  template: {{- include "aucwatch.pod" . | nindent 4 }}
{{- end }}
