# A NodePool and its EC2NodeClass. The provider reads their schemas to plan, so install the CRDs first.

terraform {
  required_version = ">= 1.9"

  required_providers {
    kubernetes = {
      source  = "hashicorp/kubernetes"
      version = ">= 3.0"
    }
  }
}

variable "kubeconfig" {
  description = "The path of a kubeconfig, whose current context is used."
  type        = string
}

variable "cluster_name" {
  description = "Subnets and security groups are selected by the tag karpenter.sh/discovery, with this value."
  type        = string
}

variable "node_role_name" {
  description = "The module's output of that name."
  type        = string
}

provider "kubernetes" {
  config_path = var.kubeconfig
}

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
    }
  }
}

resource "kubernetes_manifest" "pool" {
  manifest = {
    apiVersion = "karpenter.sh/v1"
    kind       = "NodePool"
    metadata   = { name = "default" }
    spec = {
      template = {
        spec = {
          # A class outlasts its nodes, so this reference has the pool destroyed first.
          nodeClassRef = {
            group = "karpenter.k8s.aws"
            kind  = "EC2NodeClass"
            name  = kubernetes_manifest.class.manifest.metadata.name
          }
          requirements = [{ key = "karpenter.sh/capacity-type", operator = "In", values = ["on-demand"] }]
        }
      }
    }
  }
}
