# A zone is lost at the busiest hour. Manifests may stand in the scenario's own file.
apiVersion: dovetail.dev/v1alpha1
kind: Scenario
metadata: { name: outage }
spec:
  duration: 3h
  files: [shop/pool.yaml]
  timeline:
    - { at: 30m, scale: { workload: web, replicas: 120 } }
    - { at: 1h, zoneOutage: { zone: us-east-1a, lasts: 1h } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: web }
spec:
  replicas: 60
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      containers: [{ name: main, image: web, resources: { requests: { cpu: 1, memory: 2Gi } } }]
