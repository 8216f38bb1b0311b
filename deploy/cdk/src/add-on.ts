import { type ClusterAddOn, type ClusterInfo, type ClusterPostDeploy, utils } from "@aws-quickstart/eks-blueprints";
import type { Construct } from "constructs";
import { checkProps } from "./check-props";
import { POD_IDENTITY_AGENT, hasAddOn } from "./cluster";
import { Dovetail } from "./dovetail";
import type { DovetailAddOnProps } from "./props";

const OTHER_AUTOSCALERS = ["KarpenterAddOn", "KarpenterV1AddOn", "ClusterAutoScalerAddOn"];

/** The controller needs these until it has terminated its last node. */
const FOUNDATIONS = ["VpcCniAddOn", "CoreDnsAddOn", "KubeProxyAddOn", POD_IDENTITY_AGENT];

/** Installs Dovetail, with its IAM, its queue, its nodes' access to the cluster, and any pools and classes. */
export class DovetailAddOn implements ClusterAddOn, ClusterPostDeploy {
  readonly id = "DovetailAddOn";

  constructor(private readonly props: DovetailAddOnProps) {}

  deploy(clusterInfo: ClusterInfo): Promise<Construct> {
    // Not in the constructor: what `getResource` returns has no value until the blueprint is built.
    checkProps(this.props);
    const rival = clusterInfo.autoMode ? "EKS Auto Mode" : OTHER_AUTOSCALERS.find((id) => hasAddOn(clusterInfo, id));
    if (rival !== undefined) {
      throw new Error(`DovetailAddOn cannot share a cluster with ${rival}: both would launch nodes for the same pods`);
    }
    const { scope } = clusterInfo.getResourceContext();
    return Promise.resolve(new Dovetail(scope, "Dovetail", clusterInfo, this.props));
  }

  /** Runs once every add-on exists, so their order in the blueprint does not matter. */
  postDeploy(clusterInfo: ClusterInfo): void {
    const foundations = FOUNDATIONS.flatMap((id) => clusterInfo.getProvisionedAddOn(id) ?? []);
    (clusterInfo.getProvisionedAddOn(this.id) as Dovetail).chart.node.addDependency(...foundations);
  }
}

// The blueprints' builders for Graviton refuse an add-on that is not registered so.
utils.supportsALL(DovetailAddOn);
