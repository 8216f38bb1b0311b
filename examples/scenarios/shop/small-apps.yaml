# Small apps with no PodDisruptionBudget. Their replicas do not follow the load.
apiVersion: apps/v1
kind: Deployment
metadata: { name: admin, namespace: shop }
spec:
  replicas: 1
  selector: { matchLabels: { app: admin } }
  template:
    metadata: { labels: { app: admin } }
    spec:
      containers: [{ name: main, image: admin, resources: { requests: { cpu: 250m, memory: 512Mi } } }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: billing, namespace: shop }
spec:
  replicas: 2
  selector: { matchLabels: { app: billing } }
  template:
    metadata: { labels: { app: billing } }
    spec:
      containers: [{ name: main, image: billing, resources: { requests: { cpu: 500m, memory: 1Gi } } }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: mailer, namespace: shop }
spec:
  replicas: 1
  selector: { matchLabels: { app: mailer } }
  template:
    metadata: { labels: { app: mailer } }
    spec:
      containers: [{ name: main, image: mailer, resources: { requests: { cpu: 100m, memory: 256Mi } } }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: reviews, namespace: shop }
spec:
  replicas: 2
  selector: { matchLabels: { app: reviews } }
  template:
    metadata: { labels: { app: reviews } }
    spec:
      containers: [{ name: main, image: reviews, resources: { requests: { cpu: 250m, memory: 768Mi } } }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: sitemap, namespace: shop }
spec:
  replicas: 1
  selector: { matchLabels: { app: sitemap } }
  template:
    metadata: { labels: { app: sitemap } }
    spec:
      containers: [{ name: main, image: sitemap, resources: { requests: { cpu: 500m, memory: 2Gi } } }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: webhooks, namespace: shop }
spec:
  replicas: 1
  selector: { matchLabels: { app: webhooks } }
  template:
    metadata: { labels: { app: webhooks } }
    spec:
      containers: [{ name: main, image: webhooks, resources: { requests: { cpu: 200m, memory: 256Mi } } }]
