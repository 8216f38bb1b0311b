import type { ClusterInfo } from "@aws-quickstart/eks-blueprints";
import type { aws_iam as iam } from "aws-cdk-lib";
import type { Construct } from "constructs";
import { addObject } from "./cluster";
import { checkSpec } from "./crd-check";
import { type NodeClass, isWindows, nodeClass } from "./node-class";
import { nodePoolSpec } from "./node-pool";
import { PropError } from "./prop-error";
import type { DovetailAddOnProps, NodePoolProps, Tags } from "./props";

/** Names become the values of labels on nodes. */
const MAX_NAME = 63;
const NAME = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;

interface AddedClass extends NodeClass {
  readonly name: string;
  readonly manifest: Construct;
}

interface Installation {
  readonly nodeRole: iam.IRole;
  readonly chart: Construct;
}

/** Adds each class after the chart, which has the CRDs, and each pool after its class. */
export function addNodeObjects(
  scope: Construct,
  info: ClusterInfo,
  props: DovetailAddOnProps,
  { nodeRole, chart }: Installation,
) {
  const pools = Object.entries(props.nodePools ?? {});
  const classes = new Map<string, AddedClass>();

  const addClass = (name: string, { spec, prerequisites }: NodeClass): AddedClass => {
    const object = { apiVersion: "karpenter.k8s.aws/v1", kind: "EC2NodeClass", metadata: { name }, spec };
    const manifest = addObject(scope, `Class-${name}`, info, object);
    manifest.node.addDependency(chart, ...prerequisites);
    return { name, spec, prerequisites, manifest };
  };

  // Only a class can hold tags.
  const addTaggedCopy = (shared: AddedClass, poolName: string, tags: Tags): AddedClass => {
    const path = `nodePools.${poolName}`;
    const name = `${shared.name}-${poolName}`;
    checkName(name, `${path}.tags`);
    if (scope.node.tryFindChild(`Class-${name}`))
      throw new PropError(`${path}.tags`, `the class name ${name} is taken`);
    const spec = { ...shared.spec, tags: { ...shared.spec.tags, ...tags } };
    checkSpec("EC2NodeClass", spec, (field) => path + field);
    return addClass(name, { ...shared, spec });
  };

  for (const [name, classProps] of Object.entries(props.nodeClasses ?? (pools.length > 0 ? { default: {} } : {}))) {
    const path = `nodeClasses.${name}`;
    checkName(name, path);
    const built = nodeClass(scope, info, nodeRole, classProps, path);
    if (isWindows(classProps) && props.nodeAccess !== "none") {
      throw new PropError(
        path,
        'the add-on admits only Linux nodes; set nodeAccess to "none" and admit the role yourself',
      );
    }
    classes.set(name, addClass(name, built));
  }

  for (const [name, pool] of pools) {
    const path = `nodePools.${name}`;
    checkName(name, path);
    const shared = classOf(pool, classes, `${path}.nodeClass`);
    const used = pool.tags ? addTaggedCopy(shared, name, pool.tags) : shared;
    const spec = nodePoolSpec(pool, used.name, path);
    const object = { apiVersion: "karpenter.sh/v1", kind: "NodePool", metadata: { name }, spec };
    addObject(scope, `Pool-${name}`, info, object).node.addDependency(used.manifest);
  }
}

function classOf(pool: NodePoolProps, classes: Map<string, AddedClass>, path: string): AddedClass {
  const [found, ...others] = [...classes.values()].filter(({ name }) => name === (pool.nodeClass ?? name));
  if (found && others.length === 0) return found;
  throw new PropError(path, `must name one of nodeClasses: ${[...classes.keys()].join(", ") || "there are none"}`);
}

function checkName(name: string, path: string): void {
  if (name.length > MAX_NAME || !NAME.test(name)) {
    throw new PropError(
      path,
      `the name ${name} must be at most ${MAX_NAME} lower-case letters, digits, dashes and dots`,
    );
  }
}
