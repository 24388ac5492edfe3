{{- if eq .Values.mode "daemon" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  aucwatch.yaml: | {{- include "aucwatch.config" . | nindent 4 }}
{{- end }}
