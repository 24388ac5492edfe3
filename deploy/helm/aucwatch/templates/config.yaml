apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  aucwatch.yaml: | {{- include "aucwatch.config" . | nindent 4 }}
