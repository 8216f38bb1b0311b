# Overrides the example with what users add next: quantities, durations, and objects that are given only in part.

resource "kubernetes_manifest" "class" {
  manifest = {
    apiVersion = "karpenter.k8s.aws/v1"
    kind       = "EC2NodeClass"
    metadata   = { name = "default" }
    spec = {
      role                       = var.node_role_name
      amiSelectorTerms           = [{ alias = "al2023@latest" }]
      subnetSelectorTerms        = [{ tags = { "karpenter.sh/discovery" = var.cluster_name } }]
      securityGroupSelectorTerms = [{ tags = { "karpenter.sh/discovery" = var.cluster_name } }]
      blockDeviceMappings        = [{ deviceName = "/dev/xvda", ebs = { volumeSize = "50Gi", volumeType = "gp3" } }]
      kubelet                    = { maxPods = 50 }
      metadataOptions            = { httpPutResponseHopLimit = 2 }
      tags                       = { team = "shop" }
    }
  }
}

resource "kubernetes_manifest" "pool" {
  manifest = {
    apiVersion = "karpenter.sh/v1"
    kind       = "NodePool"
    metadata   = { name = "default", annotations = { owner = "shop" } }
    spec = {
      disruption = { consolidateAfter = "90s" }
      limits     = { cpu = 100, memory = "400Gi" }
      template = {
        metadata = { labels = { team = "shop" } }
        spec = {
          expireAfter = "168h"
          nodeClassRef = {
            group = "karpenter.k8s.aws"
            kind  = "EC2NodeClass"
            name  = kubernetes_manifest.class.manifest.metadata.name
          }
          requirements = [
            { key = "karpenter.sh/capacity-type", operator = "In", values = ["on-demand", "spot"] },
            { key = "karpenter.k8s.aws/instance-family", operator = "Exists", minValues = 2 },
          ]
        }
      }
    }
  }
}
