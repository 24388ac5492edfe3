# daemon: one shared daemon with a volume. pool: the joint figures of daemons that run elsewhere.
mode: daemon

image:
  repository: aucwatch
  tag: ""  # the chart's appVersion

# More than one daemon only with Kafka: over HTTP, a label would miss the daemon that holds its prediction.
replicas: 1

# The config, best as one string (`config: |`), which Helm leaves as it is written. A map also works.
# The chart adds listen, state_dir, auth and tls, and limits.history_bytes of half the volume unless you state it.
config:

# A secret that you create, and which of its keys holds each kind of token. Only admin is required.
# A pool sends its targets the read token, or else the admin token.
tokens:
  secret: aucwatch-token
  admin: token
  write: ""
  read: ""

# A secret with tls.crt, tls.key and ca.crt, as cert-manager writes it. The certificate must name RELEASE.NAMESPACE.svc.
tls:
  secret: ""
  clientCertificates: false  # require a certificate that ca.crt signed

storage:
  size: 10Gi
  className: ""

pool:
  targets: []  # such as ranker-aucwatch:9282, a headless service
  expect: 1
  args: []  # more flags of `aucwatch pool`

resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 2Gi}

env: []
volumes: []
volumeMounts: []
# More fields of the pod's spec, such as nodeSelector, imagePullSecrets or serviceAccountName.
pod: {}
podLabels: {}
podAnnotations: {}

# Turn these on in one release of a namespace. They cover all its pods that have the label `aucwatch: scrape`.
monitoring:
  podMonitor: false
  rules: false
  dashboards: false
  labels: {}  # by which your Prometheus selects monitors and rules
  tokenKey: ""  # a key of the token secret that holds one read token; by default tokens.read
  # Where the links in alerts lead. By default, to the external labels aucwatch_url and aucwatch_runbook_url.
  statusUrl: ""
  runbookUrl: ""
