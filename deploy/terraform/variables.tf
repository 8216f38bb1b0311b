variable "cluster_name" {
  description = "The name of the EKS cluster."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[0-9A-Za-z][0-9A-Za-z_-]{0,99}$", var.cluster_name))
    error_message = "cluster_name must be an EKS cluster's name: at most 100 letters, digits, hyphens and underscores."
  }
}

variable "name_suffix" {
  description = "Stands for the cluster's name in the names of the roles, the policy, the queue and the rules."
  type        = string
  default     = null

  validation {
    condition     = can(regex("^[0-9A-Za-z_-]{1,45}$", coalesce(var.name_suffix, var.cluster_name)))
    error_message = "name_suffix must have at most 45 letters, digits, hyphens and underscores, to fit in a role's name. Set it if cluster_name is longer."
  }
}

variable "namespace" {
  description = "The namespace of the controller's service account."
  type        = string
  default     = "kube-system"
  nullable    = false

  validation {
    condition     = can(regex("^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$", var.namespace))
    error_message = "namespace must be a Kubernetes namespace's name."
  }
}

variable "service_account" {
  description = "The name of the controller's service account."
  type        = string
  default     = "dovetail"
  nullable    = false

  validation {
    condition     = can(regex("^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$", var.service_account))
    error_message = "service_account must be a Kubernetes service account's name."
  }
}

variable "identity" {
  description = "How the controller gets its role: PodIdentity or IRSA."
  type        = string
  default     = "PodIdentity"
  nullable    = false

  validation {
    condition     = contains(["PodIdentity", "IRSA"], var.identity)
    error_message = "identity must be PodIdentity or IRSA."
  }
}

variable "oidc_provider_arn" {
  description = "The cluster's OIDC provider in IAM, for IRSA."
  type        = string
  default     = null

  validation {
    condition     = (var.identity == "IRSA") == (var.oidc_provider_arn != null)
    error_message = "oidc_provider_arn must be set if identity is IRSA, and only then."
  }

  validation {
    condition     = var.oidc_provider_arn == null || can(regex("^arn:[a-z-]+:iam::[0-9]{12}:oidc-provider/[0-9A-Za-z./_-]+$", var.oidc_provider_arn))
    error_message = "oidc_provider_arn must look like arn:aws:iam::ACCOUNT:oidc-provider/oidc.eks.REGION.amazonaws.com/id/ID."
  }
}

variable "node_access" {
  description = "The type of the node role's access entry: EC2_LINUX or EC2_WINDOWS, or NONE for a cluster that uses aws-auth."
  type        = string
  default     = "EC2_LINUX"
  nullable    = false

  validation {
    condition     = contains(["EC2_LINUX", "EC2_WINDOWS", "NONE"], var.node_access)
    error_message = "node_access must be EC2_LINUX, EC2_WINDOWS or NONE."
  }
}

variable "permissions_boundary_arn" {
  description = "A permissions boundary for both roles."
  type        = string
  default     = null

  validation {
    condition     = var.permissions_boundary_arn == null || can(regex("^arn:[a-z-]+:iam::[0-9a-z]+:policy/.+$", var.permissions_boundary_arn))
    error_message = "permissions_boundary_arn must be the ARN of an IAM policy."
  }
}

variable "tags" {
  description = "Tags for what the module creates. Instances get theirs from the EC2NodeClass."
  type        = map(string)
  default     = {}
  nullable    = false
}
