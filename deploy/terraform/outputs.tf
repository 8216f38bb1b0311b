# What takes an output waits until the thing is usable, and is destroyed while it still is.

output "controller_role_arn" {
  description = "With IRSA, the value of the service account's annotation eks.amazonaws.com/role-arn."
  value       = aws_iam_role.controller.arn
  depends_on  = [aws_iam_role_policy_attachment.controller, aws_eks_pod_identity_association.controller]
}

output "controller_role_name" {
  description = "For attaching further policies."
  value       = aws_iam_role.controller.name
}

output "node_role_arn" {
  description = "For aws-auth."
  value       = aws_iam_role.node.arn
}

output "node_role_name" {
  description = "An EC2NodeClass's spec.role."
  value       = aws_iam_role.node.name
  depends_on  = [aws_iam_role_policy_attachment.node, aws_eks_access_entry.node]
}

output "queue_name" {
  description = "The chart's settings.interruptionQueue."
  value       = aws_sqs_queue.interruptions.name
  # A pod that starts before its association exists gets no credentials.
  depends_on = [aws_iam_role_policy_attachment.controller, aws_eks_pod_identity_association.controller]
}
