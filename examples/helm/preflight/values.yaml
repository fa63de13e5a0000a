# docs/reference/helm-chart.md explains these values.

# Required: an image that was built from the Containerfile. For Ascend it must contain CANN.
image: ""
imagePullSecrets: []

# nvidia or ascend. In a cluster with both, install the chart once for each.
vendor: nvidia
nvidia:
  nodeSelector: {nvidia.com/gpu.present: "true"}
  # Leave this empty if NVIDIA's runtime is the default one.
  runtimeClassName: nvidia
  # Runs the check as root in a privileged container, which can read Xids from /dev/kmsg.
  privileged: false
ascend:
  nodeSelector: {workerselector: dls-worker-node}
  # These folders of the host are mounted read-only.
  driverFolders: [/usr/local/Ascend/driver, /usr/local/dcmi]

# Any level but passive can disturb a pod that is about to use an idle device.
level: passive
# The level while the node is cordoned: quick or standard. If it is empty, `level` applies.
cordonedLevel: ""
intervalSeconds: 300
timeoutSeconds: 600
# More options for preflight, such as ["--expect=8"].
extraArgs: []
# The text of a configuration file, for limits and waivers.
config: ""
# The history and the latest result are kept below this folder of the host.
hostFolder: /var/lib/preflight
# There is no memory limit, because the probes need much more than a passive run.
resources:
  requests: {cpu: 10m, memory: 128Mi}

metrics:
  enabled: true
  image: prom/node-exporter:v1.9.1
  port: 9100
  resources:
    requests: {cpu: 5m, memory: 16Mi}
  # For the Prometheus Operator.
  podMonitor:
    enabled: false
    labels: {}

condition:
  enabled: true
  image: registry.k8s.io/node-problem-detector/node-problem-detector:v1.35.2
  resources:
    requests: {cpu: 5m, memory: 32Mi}

# The pod must stay on a node that was tainted for a fault, or it could not report the repair.
tolerations:
  - operator: Exists
priorityClassName: ""
podAnnotations: {}
