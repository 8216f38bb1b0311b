import type { ClusterInfo } from "@aws-quickstart/eks-blueprints";
import { CfnJson, aws_eks as eks, aws_iam as iam, type aws_sqs as sqs } from "aws-cdk-lib";
import { Construct, type IDependable } from "constructs";
import { POD_IDENTITY_AGENT, attribute, hasAddOn, isImported, literalName } from "./cluster";
import { controllerPolicy } from "./controller-policy";
import { PropError } from "./prop-error";
import type { Identity } from "./props";

const SERVICE_ACCOUNT = "dovetail";

interface ControllerIdentityProps {
  readonly identity: Identity | undefined;
  readonly roleName: string | undefined;
  readonly namespace: string;
  readonly nodeRole: iam.IRole;
  readonly queue: sqs.IQueue;
}

/** The controller's role, bound to the service account that the chart makes. */
export class ControllerIdentity extends Construct {
  readonly role: iam.IRole;
  readonly serviceAccount: { readonly name: string; readonly annotations: Record<string, string> };
  /** The Pod Identity agent, if it is needed and no other add-on brings it. */
  readonly agent: IDependable[] = [];

  constructor(scope: Construct, id: string, info: ClusterInfo, props: ControllerIdentityProps) {
    super(scope, id);
    const { cluster } = info;
    const identity = chooseIdentity(info, props.identity);
    const policy = controllerPolicy(this, {
      clusterName: literalName(info) ?? cluster.clusterName,
      nodeRoleArn: props.nodeRole.roleArn,
      queueArn: props.queue.queueArn,
    });
    this.role = new iam.Role(this, "Role", {
      roleName: props.roleName,
      assumedBy:
        identity === "irsa"
          ? this.webIdentity(info, props.namespace)
          : new iam.ServicePrincipal("pods.eks.amazonaws.com").withSessionTags(),
      // Inline, a policy may have 10,240 characters, and a managed one only 6,144.
      inlinePolicies: { Dovetail: policy },
    });
    this.serviceAccount = {
      name: SERVICE_ACCOUNT,
      annotations: identity === "irsa" ? { "eks.amazonaws.com/role-arn": this.role.roleArn } : {},
    };

    if (identity === "podIdentity") {
      new eks.CfnPodIdentityAssociation(this, "Association", {
        clusterName: cluster.clusterName,
        namespace: props.namespace,
        serviceAccount: SERVICE_ACCOUNT,
        roleArn: this.role.roleArn,
      });
      // Reading this attribute installs the agent, unless the cluster is imported.
      const agent = hasAddOn(info, POD_IDENTITY_AGENT) ? undefined : cluster.eksPodIdentityAgent;
      if (agent) this.agent.push(agent);
    }
  }

  private webIdentity(info: ClusterInfo, namespace: string): iam.IPrincipal {
    const provider = attribute(info, "openIdConnectProvider", "identity");
    const issuer = provider.openIdConnectProviderIssuer;
    const claims = new CfnJson(this, "Claims", {
      value: {
        [`${issuer}:aud`]: "sts.amazonaws.com",
        [`${issuer}:sub`]: `system:serviceaccount:${namespace}:${SERVICE_ACCOUNT}`,
      },
    });
    return new iam.OpenIdConnectPrincipal(provider, { StringEquals: claims });
  }
}

function chooseIdentity(info: ClusterInfo, wanted: Identity | undefined): Identity {
  const onlyFargate = info.cluster instanceof eks.FargateCluster;
  if (onlyFargate && wanted === "podIdentity") {
    throw new PropError("identity", 'Pod Identity does not work on Fargate; use "irsa"');
  }
  const mayLackAgent = onlyFargate || isImported(info) || (info.fargateProfiles ?? []).length > 0;
  return wanted ?? (mayLackAgent ? "irsa" : "podIdentity");
}
