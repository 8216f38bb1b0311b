locals {
  oidc_issuer = var.identity == "IRSA" ? split(":oidc-provider/", var.oidc_provider_arn)[1] : ""

  controller_trust = {
    PodIdentity = {
      Effect    = "Allow"
      Principal = { Service = "pods.eks.amazonaws.com" }
      Action    = ["sts:AssumeRole", "sts:TagSession"]
      Condition = {
        StringEquals = {
          "aws:RequestTag/eks-cluster-arn"            = "arn:${local.partition}:eks:${local.region}:${local.account_id}:cluster/${var.cluster_name}"
          "aws:RequestTag/kubernetes-namespace"       = var.namespace
          "aws:RequestTag/kubernetes-service-account" = var.service_account
        }
      }
    }
    IRSA = {
      Effect    = "Allow"
      Principal = { Federated = var.oidc_provider_arn }
      Action    = "sts:AssumeRoleWithWebIdentity"
      Condition = {
        StringEquals = {
          "${local.oidc_issuer}:aud" = "sts.amazonaws.com"
          "${local.oidc_issuer}:sub" = "system:serviceaccount:${var.namespace}:${var.service_account}"
        }
      }
    }
  }
}

resource "aws_iam_role" "controller" {
  name                 = "DovetailController-${local.suffix}"
  assume_role_policy   = jsonencode({ Version = "2012-10-17", Statement = [local.controller_trust[var.identity]] })
  permissions_boundary = var.permissions_boundary_arn
  tags                 = var.tags
}

resource "aws_iam_policy" "controller" {
  name = "DovetailController-${local.suffix}"
  policy = templatefile("${path.module}/../controller-policy.json", {
    AccountId   = local.account_id
    ClusterName = var.cluster_name
    NodeRoleArn = aws_iam_role.node.arn
    Partition   = local.partition
    QueueArn    = aws_sqs_queue.interruptions.arn
    Region      = local.region
  })
  tags = var.tags
}

resource "aws_iam_role_policy_attachment" "controller" {
  role       = aws_iam_role.controller.name
  policy_arn = aws_iam_policy.controller.arn
}

resource "aws_eks_pod_identity_association" "controller" {
  count = var.identity == "PodIdentity" ? 1 : 0

  cluster_name    = var.cluster_name
  namespace       = var.namespace
  service_account = var.service_account
  role_arn        = aws_iam_role.controller.arn
  tags            = var.tags
}
