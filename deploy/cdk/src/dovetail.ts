import type { ClusterInfo } from "@aws-quickstart/eks-blueprints";
import type { aws_iam as iam, aws_sqs as sqs } from "aws-cdk-lib";
import { Construct } from "constructs";
import { installChart } from "./chart";
import { literalName } from "./cluster";
import { ControllerIdentity } from "./controller-identity";
import { InterruptionQueue } from "./interruption-queue";
import { NodeIdentity } from "./node-identity";
import { addNodeObjects } from "./node-objects";
import type { DovetailAddOnProps } from "./props";

const MAX_ROLE_NAME = 64;
const MAX_QUEUE_NAME = 80;

/**
 * What the add-on makes, which `clusterInfo.getProvisionedAddOn("DovetailAddOn")` returns.
 *
 * CloudFormation deletes in the reverse of the order set here. A class is not gone until its nodes are, so they drain
 * while the controller still runs and has its rights.
 */
export class Dovetail extends Construct {
  readonly nodeRole: iam.IRole;
  readonly controllerRole: iam.IRole;
  readonly queue: sqs.IQueue;
  /** The Helm release. Your own NodePools and classes should depend on it. */
  readonly chart: Construct;

  constructor(scope: Construct, id: string, info: ClusterInfo, props: DovetailAddOnProps) {
    super(scope, id);
    const clusterName = props.generateNames ? undefined : literalName(info);
    const name = (prefix: string, maxLength: number): string | undefined =>
      clusterName !== undefined && prefix.length + clusterName.length <= maxLength ? prefix + clusterName : undefined;
    const namespace = props.namespace ?? "kube-system";

    const interruptions = new InterruptionQueue(this, "Interruptions", name("Dovetail-", MAX_QUEUE_NAME));
    this.queue = interruptions.queue;

    // The blueprints make all in this construct wait for their ordered add-ons. Those need nodes, the nodes may need aws-auth,
    // and aws-auth waits for this role, which must therefore be outside.
    const nodes = new NodeIdentity(scope, `${id}Nodes`, info, {
      role: props.nodeRole,
      roleName: name("DovetailNodeRole-", MAX_ROLE_NAME),
      access: props.nodeAccess,
    });
    this.nodeRole = nodes.role;

    const controller = new ControllerIdentity(this, "Controller", info, {
      identity: props.identity,
      roleName: name("DovetailController-", MAX_ROLE_NAME),
      namespace,
      nodeRole: this.nodeRole,
      queue: this.queue,
    });
    this.controllerRole = controller.role;

    this.chart = installChart(this, info, props, { namespace, controller, queue: this.queue });
    const capacity = [info.nodeGroups, info.autoscalingGroups, info.fargateProfiles].flatMap<Construct>(
      (all) => all ?? [],
    );
    this.chart.node.addDependency(controller, interruptions, ...controller.agent, ...nodes.prerequisites, ...capacity);

    addNodeObjects(this, info, props, { nodeRole: this.nodeRole, chart: this.chart });
  }
}
