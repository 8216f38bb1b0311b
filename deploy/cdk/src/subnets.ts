import { Annotations, Token, aws_ec2 as ec2 } from "aws-cdk-lib";
import type { Construct, IDependable } from "constructs";
import { PropError } from "./prop-error";
import type { NodeClassProps, Subnets } from "./props";

/** The CRD's limit. Each subnet takes a term. */
const MAX_TERMS = 30;

export interface ChosenSubnets {
  readonly ids: readonly string[];
  /** The subnets and their routes, which nodes need until they have drained. */
  readonly prerequisites: readonly IDependable[];
}

/** Turns the choice of the class at `classPath` into IDs, which select those subnets with no need of a tag. */
export function chooseSubnets(
  scope: Construct,
  vpc: ec2.IVpc,
  props: NodeClassProps,
  classPath: string,
): ChosenSubnets {
  const path = `${classPath}.subnets`;
  const choice = props.subnets ?? "private";
  if (isIdList(choice)) {
    const known = [...vpc.publicSubnets, ...vpc.privateSubnets, ...vpc.isolatedSubnets];
    const subnets = known.filter((subnet) => choice.includes(subnet.subnetId));
    checkPublicAddresses(scope, vpc, subnets, props, classPath);
    return { ids: checkIds(choice, path), prerequisites: withRoutes(subnets) };
  }
  // The VPC is a dummy until the CDK CLI has looked it up, and then the app runs again.
  if (vpc.selectSubnets({ subnets: [] }).isPendingLookup) return { ids: ["subnet-pending"], prerequisites: [] };

  const subnets = select(vpc, choice, path);
  const ids = subnets.map((subnet) => subnet.subnetId);
  checkPublicAddresses(scope, vpc, subnets, props, classPath);
  return { ids: checkIds(ids, path), prerequisites: withRoutes(subnets) };
}

function isIdList(choice: Subnets): choice is readonly string[] {
  return Array.isArray(choice);
}

function withRoutes(subnets: ec2.ISubnet[]): IDependable[] {
  return subnets.map((subnet) => subnet.internetConnectivityEstablished);
}

function select(vpc: ec2.IVpc, choice: Exclude<Subnets, readonly string[]>, path: string): ec2.ISubnet[] {
  if (choice === "both") return [...select(vpc, "private", path), ...select(vpc, "public", path)];
  if (typeof choice === "string") {
    const privateSubnets = vpc.privateSubnets.length > 0 ? vpc.privateSubnets : vpc.isolatedSubnets;
    const subnets = choice === "public" ? vpc.publicSubnets : privateSubnets;
    if (subnets.length === 0) throw new PropError(path, `the VPC has no ${choice} subnet that CDK knows of`);
    return subnets;
  }
  try {
    return vpc.selectSubnets(choice).subnets;
  } catch (error) {
    throw new PropError(path, (error as Error).message);
  }
}

function checkIds(given: readonly string[], path: string): string[] {
  const ids = [...new Set(given)];
  if (ids.length === 0) throw new PropError(path, "selects no subnet");
  if (ids.length > MAX_TERMS) {
    throw new PropError(path, `selects ${ids.length} subnets, and a class can name ${MAX_TERMS}; use several classes`);
  }
  for (const id of ids) {
    if (Token.isUnresolved([id])) {
      throw new PropError(
        path,
        "the number of subnets must be known at synth; give Fn.split a length, or use Fn.select",
      );
    }
    if (!Token.isUnresolved(id) && !/^subnet-[0-9a-z]+$/.test(id)) {
      throw new PropError(path, `${JSON.stringify(id)} is not a subnet ID`);
    }
  }
  return ids;
}

/** A public subnet has no NAT, so a node there with no public address may never join. */
function checkPublicAddresses(
  scope: Construct,
  vpc: ec2.IVpc,
  subnets: ec2.ISubnet[],
  props: NodeClassProps,
  classPath: string,
) {
  if (props.associatePublicIPAddress !== undefined) return;
  const path = `${classPath}.associatePublicIPAddress`;
  for (const subnet of subnets.filter((subnet) => vpc.publicSubnets.includes(subnet))) {
    const resource = subnet.node.defaultChild;
    if (!(resource instanceof ec2.CfnSubnet)) {
      const message = `${path}: set this to true, unless the imported public subnets assign public addresses`;
      Annotations.of(scope).addWarningV2(`dovetail:publicAddress:${classPath}`, message);
      return;
    }
    if (!resource.mapPublicIpOnLaunch) {
      throw new PropError(path, `${subnet.node.path} assigns no public address; set true, or false if nodes need none`);
    }
  }
}
