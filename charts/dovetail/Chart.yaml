apiVersion: v2
name: dovetail
description: A Kubernetes node autoscaler that launches the cheapest machines for pending pods
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [autoscaling, aws, karpenter, nodes]
annotations:
  artifacthub.io/license: Apache-2.0
