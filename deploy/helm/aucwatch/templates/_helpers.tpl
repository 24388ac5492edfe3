{{/* The PodMonitor tells by the port's name whether to scrape with TLS. */}}
{{- define "aucwatch.port" -}}
aucwatch{{ if .Values.tls.secret }}-tls{{ end }}
{{- end }}

{{- define "aucwatch.config" -}}
{{- $own := dict "listen" "0.0.0.0:9282" "state_dir" "/var/lib/aucwatch" }}
{{- with .Values.tokens }}{{ if .secret }}
  {{- if not .admin }}{{ fail "tokens.secret needs tokens.admin" }}{{ end }}
  {{- $auth := dict }}
  {{- range $setting, $key := dict "token_file" .admin "write_token_file" .write "read_token_file" .read }}
    {{- if $key }}{{ $_ := set $auth $setting (print "/run/secrets/aucwatch/" $key) }}{{ end }}
  {{- end }}
  {{- $_ := set $own "auth" $auth }}
{{- end }}{{ end }}
{{- with .Values.tls }}{{ if .secret }}
  {{- $tls := dict "cert_file" "/run/secrets/aucwatch-tls/tls.crt" "key_file" "/run/secrets/aucwatch-tls/tls.key" }}
  {{- if .clientCertificates }}{{ $_ := set $tls "client_ca_file" "/run/secrets/aucwatch-tls/ca.crt" }}{{ end }}
  {{- $_ := set $own "tls" $tls }}
{{- else if .clientCertificates }}{{ fail "tls.clientCertificates needs tls.secret" }}
{{- end }}{{ end }}
{{- range $key, $_ := $own }}
  {{- if hasKey $.Values.config $key }}{{ fail (printf "config.%s is set by the chart: leave it out" $key) }}{{ end }}
{{- end }}
{{- toYaml (merge $own .Values.config) }}
{{- end }}

{{/* Takes the chart's context and a path. A kubelet has no client certificate, so it can then only connect. */}}
{{- define "aucwatch.probe" -}}
{{- $root := first . }}
{{- if $root.Values.tls.clientCertificates -}}
tcpSocket: {port: {{ include "aucwatch.port" $root }}}
{{- else -}}
httpGet: {path: {{ last . }}, port: {{ include "aucwatch.port" $root }}{{ if $root.Values.tls.secret }}, scheme: HTTPS{{ end }}}
{{- end }}
{{- end }}

{{- define "aucwatch.pod" -}}
{{- $daemon := eq .Values.mode "daemon" -}}
metadata:
  labels: {app.kubernetes.io/name: {{ .Release.Name }}, aucwatch: scrape}
  {{- if $daemon }}
  annotations: {checksum/config: "{{ include "aucwatch.config" . | sha256sum }}"}
  {{- end }}
spec:
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 60
  securityContext: {fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch}
  {{- with .Values.pod }}{{ toYaml . | nindent 2 }}{{ end }}
  containers:
    - name: aucwatch
      image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
      {{- if $daemon }}
      args: [run, --config, /etc/aucwatch/aucwatch.yaml]
      {{- else }}{{ with .Values.pool }}
      {{- $token := list }}
      {{- if and $.Values.tokens.secret $.Values.tokens.read }}
      {{- $token = list "--token-file" (print "/run/secrets/aucwatch/" $.Values.tokens.read) }}
      {{- end }}
      args: {{ concat (list "pool" "--listen" "0.0.0.0:9382" "--expect" .expect) $token .args .targets | toStrings | toJson }}
      {{- end }}{{ end }}
      {{- with .Values.env }}
      env: {{- toYaml . | nindent 8 }}
      {{- end }}
      ports:
        - {name: {{ include "aucwatch.port" . }}, containerPort: {{ ternary 9282 9382 $daemon }}}
      # /-/healthy answers from the first moment, so no startup probe is needed.
      livenessProbe:
        {{ include "aucwatch.probe" (list . "/-/healthy") }}
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        {{ include "aucwatch.probe" (list . "/-/ready") }}
        periodSeconds: 5
        timeoutSeconds: 5
      resources: {{- toYaml .Values.resources | nindent 8 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        {{- if $daemon }}
        - {name: state, mountPath: /var/lib/aucwatch}
        - {name: config, mountPath: /etc/aucwatch, readOnly: true}
        {{- end }}
        {{- if .Values.tokens.secret }}
        - {name: token, mountPath: /run/secrets/aucwatch, readOnly: true}
        {{- end }}
        {{- if .Values.tls.secret }}
        - {name: tls, mountPath: /run/secrets/aucwatch-tls, readOnly: true}
        {{- end }}
        - {name: tmp, mountPath: /tmp}
        {{- with .Values.volumeMounts }}{{ toYaml . | nindent 8 }}{{ end }}
  volumes:
    {{- if $daemon }}
    - {name: config, configMap: {name: {{ .Release.Name }}}}
    {{- end }}
    {{- with .Values.tokens.secret }}
    - {name: token, secret: {secretName: {{ . }}}}
    {{- end }}
    {{- with .Values.tls.secret }}
    - {name: tls, secret: {secretName: {{ . }}}}
    {{- end }}
    - {name: tmp, emptyDir: {}}
    {{- with .Values.volumes }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}
