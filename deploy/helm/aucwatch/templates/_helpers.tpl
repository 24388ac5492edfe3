{{/* The PodMonitor tells by the port's name whether to scrape with TLS. */}}
{{- define "aucwatch.port" -}}
aucwatch{{ if .Values.tls.secret }}-tls{{ end }}
{{- end }}

{{/*
Helm reads values as YAML 1.1, in which y is true and 1.10 is 1.1, and the spelling is gone before the chart sees it.
Takes a value, its path, and the nearest key above it that holds names.
*/}}
{{- define "aucwatch.refuseMisread" -}}
{{- $value := index . 0 }}{{ $path := index . 1 }}{{ $under := index . 2 }}
{{- if kindIs "map" $value }}
  {{- range $key, $each := $value }}
    {{- $names := regexMatch "^(fields|set|champion|classes|[a-z]+_label|segments|features|tags|group)$" $key }}
    {{- $isModel := eq $path "config.models" }}
    {{- if and $isModel (has $key (list "true" "false")) }}
      {{- fail (printf "config.models: Helm has read a name as %s; give config as one string" $key) }}
    {{- end }}
    {{- include "aucwatch.refuseMisread" (list $each (print $path "." $key) (and $names (not $isModel) | ternary $key $under)) }}
  {{- end }}
{{- else if kindIs "slice" $value }}
  {{- range $value }}{{ include "aucwatch.refuseMisread" (list . $path $under) }}{{ end }}
{{- else if $under }}
  {{- $fraction := and (kindIs "float64" $value) (ne $value (floor $value)) (not (has $under (list "segments" "features"))) }}
  {{- if or $fraction (kindIs "bool" $value) }}
    {{- fail (printf "%s: Helm has read a name as %v; put it in quotes, or give config as one string" $path $value) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Half of the volume. The daemon cannot tell its size where the storage class shares a larger disk. */}}
{{- define "aucwatch.historyBytes" -}}
{{- $unit := regexFind "[A-Za-z]*$" .Values.storage.size }}
{{- $bytes := get (dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776) $unit }}
{{- divf (mulf (trimSuffix $unit .Values.storage.size) $bytes) 2097152 | int }}MiB
{{- end }}

{{- define "aucwatch.config" -}}
{{- $daemon := eq .Values.mode "daemon" }}
{{- $text := kindIs "string" .Values.config | ternary .Values.config "" }}
{{- $stated := kindIs "map" .Values.config | ternary .Values.config (fromYaml $text) | default dict }}
{{- with $stated.Error }}{{ fail (print "config: " .) }}{{ end }}
{{- $own := $daemon | ternary (dict "listen" "0.0.0.0:9282" "state_dir" "/var/lib/aucwatch") dict }}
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
  {{- if hasKey $stated $key }}{{ fail (printf "config.%s is set by the chart: leave it out" $key) }}{{ end }}
{{- end }}
{{- if not (or $daemon $own.auth $stated.auth) }}
  {{- fail "mode pool needs tokens.secret, or else config.auth.open to serve everybody" }}
{{- end }}
{{- if and $daemon (not (hasKey ($stated.limits | default dict) "history_bytes")) }}
  {{- $bound := include "aucwatch.historyBytes" . }}
  {{- if and $text (hasKey $stated "limits") }}
    {{- /* The text must stay as it is written, so the bound goes in front of its first limit. */}}
    {{- $text = regexReplaceAll `(?m)^limits: *\{` $text (printf "${0}history_bytes: %s, " $bound) }}
    {{- $text = regexReplaceAll `(?m)^limits: *(?:#.*)?\n(?: *(?:#.*)?\n)*( +)` $text (printf "${0}history_bytes: %s\n${1}" $bound) }}
    {{- if not ((fromYaml $text).limits | default dict).history_bytes }}
      {{- fail (printf "add history_bytes: %s to config.limits, or the history may outgrow the volume" $bound) }}
    {{- end }}
  {{- else }}{{ $_ := set $own "limits" (dict "history_bytes" $bound) }}
  {{- end }}
{{- end }}
{{- if $text }}
  {{- trimSuffix "\n" $text }}{{ with $own }}{{ toYaml . | nindent 0 }}{{ end }}
{{- else }}
  {{- include "aucwatch.refuseMisread" (list $stated "config" "") }}
  {{- toYaml (merge $own $stated) }}
{{- end }}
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
{{- $daemon := eq .Values.mode "daemon" }}
{{- $labels := dict "app.kubernetes.io/name" .Release.Name "aucwatch" "scrape" }}
{{- $annotations := dict "checksum/config" (include "aucwatch.config" . | sha256sum) }}
{{- range $key, $value := .Values.podLabels }}{{ $_ := merge $labels (dict $key (toString $value)) }}{{ end }}
{{- range $key, $value := .Values.podAnnotations }}{{ $_ := merge $annotations (dict $key (toString $value)) }}{{ end }}
{{- range list "containers" "volumes" }}
  {{- if hasKey $.Values.pod . }}{{ fail (printf "pod.%s is set by the chart: use volumes, or pod.initContainers" .) }}{{ end }}
{{- end }}
{{- $spec := dict "automountServiceAccountToken" false "terminationGracePeriodSeconds" 60 }}
{{- $_ := set $spec "securityContext" (dict "fsGroup" 65532 "fsGroupChangePolicy" "OnRootMismatch") -}}
metadata:
  labels: {{- toYaml $labels | nindent 4 }}
  annotations: {{ toJson $annotations }}
spec: {{- mergeOverwrite $spec .Values.pod | toYaml | nindent 2 }}
  containers:
    - name: aucwatch
      image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
      {{- if $daemon }}
      args: [run, --config, /etc/aucwatch/aucwatch.yaml]
      {{- else }}{{ with .Values.pool }}
      {{- $token := list }}
      {{- with $.Values.tokens }}{{ if .secret }}
      {{- $token = list "--token-file" (print "/run/secrets/aucwatch/" (.read | default .admin)) }}
      {{- end }}{{ end }}
      args: {{ concat (list "pool" "--listen" "0.0.0.0:9382" "--config" "/etc/aucwatch/aucwatch.yaml" "--expect" .expect) $token .args .targets | toStrings | toJson }}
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
        {{- end }}
        - {name: config, mountPath: /etc/aucwatch, readOnly: true}
        {{- if .Values.tokens.secret }}
        - {name: token, mountPath: /run/secrets/aucwatch, readOnly: true}
        {{- end }}
        {{- if .Values.tls.secret }}
        - {name: tls, mountPath: /run/secrets/aucwatch-tls, readOnly: true}
        {{- end }}
        - {name: tmp, mountPath: /tmp}
        {{- with .Values.volumeMounts }}{{ toYaml . | nindent 8 }}{{ end }}
  volumes:
    - {name: config, configMap: {name: {{ .Release.Name }}}}
    {{- with .Values.tokens.secret }}
    - {name: token, secret: {secretName: {{ . }}}}
    {{- end }}
    {{- with .Values.tls.secret }}
    - {name: tls, secret: {secretName: {{ . }}}}
    {{- end }}
    - {name: tmp, emptyDir: {}}
    {{- with .Values.volumes }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}
