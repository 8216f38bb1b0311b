import type { Duration, aws_ec2 as ec2, aws_iam as iam } from "aws-cdk-lib";

export interface DovetailAddOnProps {
  /** The controller's image. None is published, so build and push your own. */
  readonly image: Image;
  /** EC2NodeClasses by name. If there are pools, the default is one class, `default`, in the private subnets. */
  readonly nodeClasses?: Readonly<Record<string, NodeClassProps>>;
  /** NodePools by name. */
  readonly nodePools?: Readonly<Record<string, NodePoolProps>>;
  /** @default "podIdentity", but "irsa" if the cluster is imported or has a Fargate profile */
  readonly identity?: Identity;
  /** @default "accessEntry", but "awsAuth" if the cluster is made here with the mode CONFIG_MAP or with no mode */
  readonly nodeAccess?: NodeAccess;
  /** The role of every node. No policy is added to it. @default a new role */
  readonly nodeRole?: iam.IRole;
  /** Lets CloudFormation name the roles and the queue, as clusters of one name in several regions need. */
  readonly generateNames?: boolean;
  /** @default "kube-system" */
  readonly namespace?: string;
  /** Where to get the chart. @default the copy in this package */
  readonly chart?: ChartSource;
  /** Further values for the chart. */
  readonly values?: Readonly<Record<string, unknown>>;
  /** How long Helm waits for the controller. @default 10 minutes */
  readonly timeout?: Duration;
}

export type Identity = "podIdentity" | "irsa";
export type NodeAccess = "accessEntry" | "awsAuth" | "none";

export interface Image {
  readonly repository: string;
  /** @default the chart's */
  readonly tag?: string;
  readonly digest?: string;
}

export interface ChartSource {
  /** A chart repository's `https://` URL, or the chart's own `oci://` URL. */
  readonly repository: string;
  readonly version: string;
}

/** A kind of the VPC's subnets, a selection from them, or subnet IDs. */
export type Subnets = "private" | "public" | "both" | ec2.SubnetSelection | readonly string[];

export type Tags = Readonly<Record<string, string>>;
type Fields = Readonly<Record<string, unknown>>;

/** But for `subnets` and `securityGroups`, these are the fields of an EC2NodeClass's `spec`. */
export interface NodeClassProps {
  /** @default "private" */
  readonly subnets?: Subnets;
  /** Groups or their IDs, where "cluster" stands for the cluster's own. @default ["cluster"] */
  readonly securityGroups?: readonly (string | ec2.ISecurityGroup)[];
  /** Tags for the instances, volumes and interfaces that are launched. */
  readonly tags?: Tags;
  /** @default [{ alias: "al2023@latest" }] */
  readonly amiSelectorTerms?: readonly AmiSelectorTerm[];
  readonly amiFamily?: "AL2" | "AL2023" | "Bottlerocket" | "Custom" | "Windows2019" | "Windows2022" | "Windows2025";
  /** In place of `subnets`. */
  readonly subnetSelectorTerms?: readonly { readonly id?: string; readonly tags?: Tags }[];
  /** In place of `securityGroups`. */
  readonly securityGroupSelectorTerms?: readonly {
    readonly id?: string;
    readonly name?: string;
    readonly tags?: Tags;
  }[];
  /** A profile that holds the add-on's `nodeRole`, for a controller that cannot reach IAM. */
  readonly instanceProfile?: string;
  readonly associatePublicIPAddress?: boolean;
  readonly blockDeviceMappings?: readonly Fields[];
  readonly capacityReservationSelectorTerms?: readonly Fields[];
  readonly connectionTracking?: Fields;
  readonly context?: string;
  readonly cpuOptions?: Fields;
  readonly detailedMonitoring?: boolean;
  readonly instanceStorePolicy?: "RAID0";
  readonly ipPrefixCount?: number;
  readonly kubelet?: Fields;
  readonly metadataOptions?: Fields;
  readonly networkInterfaces?: readonly Fields[];
  readonly placementGroupSelector?: Fields;
  readonly userData?: string;
}

export interface AmiSelectorTerm {
  readonly alias?: string;
  readonly id?: string;
  readonly name?: string;
  readonly owner?: string;
  readonly ssmParameter?: string;
  readonly tags?: Tags;
}

/** But for `nodeClass` and `tags`, these are the fields of a NodePool's `spec` and its template, side by side. */
export interface NodePoolProps {
  /** A key of `nodeClasses`. @default the only class */
  readonly nodeClass?: string;
  /** Tags for what this pool launches, over those of its class. The pool then gets its own copy of the class. */
  readonly tags?: Tags;
  readonly labels?: Readonly<Record<string, string>>;
  readonly annotations?: Readonly<Record<string, string>>;
  readonly taints?: readonly Taint[];
  readonly startupTaints?: readonly Taint[];
  readonly requirements?: readonly Requirement[];
  readonly expireAfter?: string;
  readonly terminationGracePeriod?: string;
  readonly limits?: Readonly<Record<string, string | number>>;
  readonly weight?: number;
  readonly disruption?: Disruption;
}

export interface Taint {
  readonly key: string;
  readonly value?: string;
  readonly effect: "NoSchedule" | "PreferNoSchedule" | "NoExecute";
}

export interface Requirement {
  readonly key: string;
  readonly operator: "In" | "NotIn" | "Exists" | "DoesNotExist" | "Gt" | "Lt" | "Gte" | "Lte";
  readonly values?: readonly string[];
  readonly minValues?: number;
}

export interface Disruption {
  readonly consolidateAfter: string;
  readonly consolidationPolicy?: "WhenEmpty" | "WhenEmptyOrUnderutilized" | "Balanced";
  readonly budgets?: readonly Budget[];
}

export interface Budget {
  readonly nodes?: string;
  readonly reasons?: readonly ("Underutilized" | "Empty" | "Drifted")[];
  readonly schedule?: string;
  readonly duration?: string;
}
