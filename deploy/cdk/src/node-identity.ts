import { type ClusterInfo, utils } from "@aws-quickstart/eks-blueprints";
import { aws_eks as eks, aws_iam as iam } from "aws-cdk-lib";
import { Construct, type IDependable } from "constructs";
import { PropError } from "./prop-error";
import type { NodeAccess } from "./props";

const NODE_POLICIES = [
  "AmazonEKSWorkerNodePolicy",
  "AmazonEKS_CNI_Policy",
  "AmazonEC2ContainerRegistryPullOnly",
  "AmazonSSMManagedInstanceCore",
];

interface NodeIdentityProps {
  readonly role: iam.IRole | undefined;
  readonly roleName: string | undefined;
  readonly access: NodeAccess | undefined;
}

/** The nodes' role, and its right to join the cluster. */
export class NodeIdentity extends Construct {
  readonly role: iam.IRole;
  /** What must exist for as long as a node does. */
  readonly prerequisites: IDependable[];

  constructor(scope: Construct, id: string, info: ClusterInfo, props: NodeIdentityProps) {
    super(scope, id);
    const { cluster } = info;
    this.role = props.role ?? this.createRole(cluster, props.roleName);
    this.prerequisites = [this, this.role];

    // Only for such a cluster does CDK know the mode, and own aws-auth.
    const own = cluster instanceof eks.Cluster ? cluster : undefined;
    const mode = own && (own.authenticationMode ?? eks.AuthenticationMode.CONFIG_MAP);
    const access = props.access ?? (mode === eks.AuthenticationMode.CONFIG_MAP ? "awsAuth" : "accessEntry");

    if (access === "accessEntry") {
      if (mode === eks.AuthenticationMode.CONFIG_MAP) {
        throw new PropError("nodeAccess", "an access entry needs the authenticationMode API or API_AND_CONFIG_MAP");
      }
      new eks.CfnAccessEntry(this, "AccessEntry", {
        clusterName: cluster.clusterName,
        principalArn: this.role.roleArn,
        type: "EC2_LINUX",
      });
    } else if (access === "awsAuth") {
      if (!own || mode === eks.AuthenticationMode.API) {
        throw new PropError(
          "nodeAccess",
          'this cluster has no aws-auth that CDK manages; use "accessEntry", or use "none" and map the role yourself',
        );
      }
      own.awsAuth.addRoleMapping(this.role, {
        username: "system:node:{{EC2PrivateDNSName}}",
        groups: ["system:bootstrappers", "system:nodes"],
      });
      this.prerequisites.push(own.awsAuth);
    }
  }

  private createRole(cluster: eks.ICluster, roleName: string | undefined): iam.IRole {
    return new iam.Role(this, "Role", {
      roleName,
      assumedBy: new iam.ServicePrincipal("ec2.amazonaws.com"),
      managedPolicies: NODE_POLICIES.map((name) => iam.ManagedPolicy.fromAwsManagedPolicyName(name)),
      // AWS's policy for the CNI covers only IPv4.
      inlinePolicies: cluster.ipFamily === eks.IpFamily.IP_V6 ? { Ipv6: utils.getEKSNodeIpv6PolicyDocument() } : {},
    });
  }
}
