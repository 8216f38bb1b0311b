# Many small pods, spread evenly over the zones.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 24
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: { app: web }
      containers:
        - name: web
          image: registry.k8s.io/pause:3.10
          resources:
            requests: { cpu: 500m, memory: 512Mi }
---
# Hungry for memory, and never two on one node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
spec:
  replicas: 3
  selector:
    matchLabels: { app: cache }
  template:
    metadata:
      labels: { app: cache }
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app: cache }
      containers:
        - name: cache
          image: registry.k8s.io/pause:3.10
          resources:
            requests: { cpu: 1, memory: 12Gi }
---
# Hungry for CPU.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: encoder
spec:
  replicas: 6
  selector:
    matchLabels: { app: encoder }
  template:
    metadata:
      labels: { app: encoder }
    spec:
      containers:
        - name: encoder
          image: registry.k8s.io/pause:3.10
          resources:
            requests: { cpu: 3, memory: 2Gi }
---
# Ordinary pods, which fill the gaps.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 12
  selector:
    matchLabels: { app: api }
  template:
    metadata:
      labels: { app: api }
    spec:
      containers:
        - name: api
          image: registry.k8s.io/pause:3.10
          resources:
            requests: { cpu: 750m, memory: 2Gi }
---
# Takes some room on every node.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: log-agent
spec:
  selector:
    matchLabels: { app: log-agent }
  template:
    metadata:
      labels: { app: log-agent }
    spec:
      containers:
        - name: log-agent
          image: registry.k8s.io/pause:3.10
          resources:
            requests: { cpu: 100m, memory: 128Mi }
