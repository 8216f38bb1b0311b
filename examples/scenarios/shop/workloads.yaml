# The replicas are those of the daily peak: 2,000 pods in all.
apiVersion: apps/v1
kind: Deployment
metadata: { name: web, namespace: shop }
spec:
  replicas: 450
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 2
          whenUnsatisfiable: DoNotSchedule
          labelSelector: { matchLabels: { app: web } }
      containers: [{ name: main, image: web, resources: { requests: { cpu: 250m, memory: 512Mi } } }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: web, namespace: shop }
spec: { maxUnavailable: 10%, selector: { matchLabels: { app: web } } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: api, namespace: shop }
spec:
  replicas: 400
  selector: { matchLabels: { app: api } }
  template:
    metadata: { labels: { app: api } }
    spec:
      containers: [{ name: main, image: api, resources: { requests: { cpu: 500m, memory: 1Gi } } }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: catalog, namespace: shop }
spec:
  replicas: 300
  selector: { matchLabels: { app: catalog } }
  template:
    metadata: { labels: { app: catalog } }
    spec:
      containers: [{ name: main, image: catalog, resources: { requests: { cpu: 200m, memory: 768Mi } } }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: search, namespace: shop }
spec:
  replicas: 150
  selector: { matchLabels: { app: search } }
  template:
    metadata: { labels: { app: search } }
    spec:
      containers: [{ name: main, image: search, resources: { requests: { cpu: 1, memory: 4Gi } } }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: cart, namespace: shop }
spec:
  replicas: 250
  selector: { matchLabels: { app: cart } }
  template:
    metadata: { labels: { app: cart } }
    spec:
      containers: [{ name: main, image: cart, resources: { requests: { cpu: 100m, memory: 256Mi } } }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: checkout, namespace: shop }
spec:
  replicas: 120
  selector: { matchLabels: { app: checkout } }
  template:
    metadata: { labels: { app: checkout } }
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 2
          whenUnsatisfiable: DoNotSchedule
          labelSelector: { matchLabels: { app: checkout } }
      containers: [{ name: main, image: checkout, resources: { requests: { cpu: 500m, memory: 1536Mi } } }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: checkout, namespace: shop }
spec: { maxUnavailable: 10%, selector: { matchLabels: { app: checkout } } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: images, namespace: shop }
spec:
  replicas: 84
  selector: { matchLabels: { app: images } }
  template:
    metadata: { labels: { app: images } }
    spec:
      containers: [{ name: main, image: images, resources: { requests: { cpu: 2, memory: 2Gi } } }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: worker, namespace: shop }
spec:
  replicas: 240
  selector: { matchLabels: { app: worker } }
  template:
    metadata: { labels: { app: worker } }
    spec:
      containers: [{ name: main, image: worker, resources: { requests: { cpu: 300m, memory: 600Mi } } }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: cache, namespace: shop }
spec:
  replicas: 6
  selector: { matchLabels: { app: cache } }
  template:
    metadata: { labels: { app: cache } }
    spec:
      nodeSelector: { karpenter.sh/capacity-type: on-demand }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - { topologyKey: kubernetes.io/hostname, labelSelector: { matchLabels: { app: cache } } }
      containers: [{ name: main, image: cache, resources: { requests: { cpu: 2, memory: 12Gi } } }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: cache, namespace: shop }
spec: { maxUnavailable: 1, selector: { matchLabels: { app: cache } } }
---
apiVersion: apps/v1
kind: DaemonSet
metadata: { name: logs, namespace: shop }
spec:
  selector: { matchLabels: { app: logs } }
  template:
    metadata: { labels: { app: logs } }
    spec:
      containers: [{ name: main, image: logs, resources: { requests: { cpu: 100m, memory: 200Mi } } }]
---
apiVersion: batch/v1
kind: CronJob
metadata: { name: report, namespace: shop }
spec:
  schedule: 0 2 * * *
  jobTemplate:
    spec:
      parallelism: 60
      template:
        spec:
          restartPolicy: Never
          containers: [{ name: main, image: report, resources: { requests: { cpu: 2, memory: 6Gi } } }]
