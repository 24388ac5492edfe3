{{- if eq .Values.mode "daemon" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
spec:
  # More than one only with Kafka: over HTTP, a label would miss the daemon that holds its prediction.
  replicas: {{ .Values.replicas }}
  # The default policy never replaces a pod that a bad config keeps unready, even after the config is corrected.
  podManagementPolicy: Parallel
  serviceName: {{ .Release.Name }}
  selector:
    matchLabels: {app.kubernetes.io/name: {{ .Release.Name }}}
  template: {{- include "aucwatch.pod" . | nindent 4 }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.storage.size }}}
{{- end }}
