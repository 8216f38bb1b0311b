# Karpenter's values keep their names and meanings. Those that only Dovetail has are marked "Dovetail's own".

# Each becomes the variable of the same name in upper snake case. A text may hold a Helm template.
settings:
  # The EKS cluster that nodes join. Required, unless the provider is kwok.
  clusterName: ""
  # Found through EKS and the service account if empty.
  clusterEndpoint: ""
  clusterCABundle: ""
  # The name of the SQS queue of interruption events. Without one, spot nodes get no warning.
  interruptionQueue: ""
  batchIdleDuration: 1s
  batchMaxDuration: 10s
  # Respect, Ignore or Bounded.
  preferencePolicy: Respect
  # Strict or BestEffort.
  minValuesPolicy: Strict
  vmMemoryOverheadPercent: 0.075
  reservedENIs: "0"
  isolatedVPC: false
  eksControlPlane: false
  disableDryRun: false
  enableZonalShift: false
  amiRefreshInterval: 1m
  subnetRefreshInterval: 1m
  featureGates:
    reservedCapacity: true
    nodeOverlay: false
    spotToSpotConsolidation: false
    nodeRepair: false
    # Has no effect: see scaleInSteering.
    podDeletionCostManagement: false
    staticCapacity: false
    capacityBuffer: false
  awsFeatureGates:
    # Allow CEL expressions in an EC2NodeClass's kubelet.
    nodeClassCEL: false
    # These two and enableDRA have no effect, since resource claims always count.
    draNVIDIAGPU: false
    draEFA: false
  enableDRA: false
  # Repair a node by deleting it at once, with no replacement first and no graceful drain.
  legacyNodeRepair: false
  # Serve no series for single nodes, pods and conditions.
  disableClusterStateObservability: false
  # It has no effect.
  ignoreDRARequests: true

  # The rest are Dovetail's own.
  # aws, or kwok for simulated machines.
  provider: aws
  # Keep each new node for the pods that it was bought for. When false, the controller may not patch pods, and so
  # cannot start a pod's successor before it evicts the pod.
  steering: true
  # Have scale-ins and deploys empty the nodes that should go, with a soft taint and pod-deletion-cost. Needs steering.
  scaleInSteering: true
  maxNodeCPUs: auto
  # The share of all spot CPUs past which one instance type in one zone is avoided, or none.
  maxSpotShare: 20%
  preferenceMaxExtraCost: 20%
  savingPerEviction: 100%

# Dovetail's own. Run one replica beside Karpenter, with read-only rights, that only says what it would do.
dryRun: false

# Dovetail's own.
crds:
  # Install and upgrade the CRDs, apart from any that something else installed. Uninstalling never deletes one.
  install: true

controller:
  containerName: controller
  image:
    # A placeholder: no image is published. Make it with `cargo xtask dist`, and push it to a registry of yours.
    repository: registry.invalid/dovetail
    # The chart's appVersion if empty.
    tag: ""
    digest: ""
  # An entry replaces the chart's variable of the same name.
  env: []
  envFrom: []
  # If empty, it requests 250m of CPU and 192Mi, which holds 1,000 nodes. docs/performance.md has other sizes.
  resources: {}
  # Added to a context that meets the restricted Pod Security Standard.
  securityContext:
    appArmorProfile: {}
    seLinuxOptions: {}
    seccompProfile: {}
  # Mounted in the controller and in each sidecar.
  extraVolumeMounts: []
  sidecarContainer: []
  sidecarVolumeMounts: []
  metrics:
    port: 8080
  healthProbe:
    port: 8081

# debug, info, warn or error.
logLevel: info
logOutputPaths: [stdout]
# No effect: every line goes to logOutputPaths.
logErrorOutputPaths: [stderr]

# One leads, and the other stands by.
replicas: 2
revisionHistoryLimit: 10
# With two eligible nodes, an old pod must leave before a new one fits.
strategy:
  rollingUpdate:
    maxUnavailable: 1
podDisruptionBudget:
  # The release's full name if empty.
  name: ""
  maxUnavailable: 1
priorityClassName: system-cluster-critical
schedulerName: default-scheduler
terminationGracePeriodSeconds: null

nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - key: CriticalAddonsOnly
    operator: Exists
# A pod term or a spread constraint with no labelSelector selects the controller's pods.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - key: karpenter.sh/nodepool
              operator: DoesNotExist
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: topology.kubernetes.io/zone
    whenUnsatisfiable: DoNotSchedule
    # If old pods counted too, an upgrade could leave both new ones in one zone.
    matchLabelKeys: [pod-template-hash]

# Empty is Default, so that the controller can reach AWS while CoreDNS waits for a node. It is ClusterFirst if the pod may
# need a Service's name: with other containers, with controller.envFrom, or with a proxy or an endpoint in controller.env.
dnsPolicy: ""
dnsConfig: {}
hostNetwork: false

podLabels: {}
podAnnotations: {}
podSecurityContext:
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
initContainers: []
extraVolumes: []
imagePullPolicy: IfNotPresent
imagePullSecrets: []

serviceAccount:
  create: true
  # If empty: the release's full name, or `default` when create is false.
  name: ""
  # For IRSA, eks.amazonaws.com/role-arn.
  annotations: {}
additionalClusterRoleRules: []

service:
  annotations: {}
# Needs the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  additionalLabels: {}
  relabelings: []
  metricRelabelings: []
  # More fields for the endpoint, such as interval.
  endpointConfig: {}
  sampleLimit: null

nameOverride: ""
fullnameOverride: ""
# For every object but the CRDs.
additionalLabels: {}
additionalAnnotations: {}
