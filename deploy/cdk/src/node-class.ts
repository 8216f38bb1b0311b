import type { ClusterInfo } from "@aws-quickstart/eks-blueprints";
import { Token, type aws_iam as iam } from "aws-cdk-lib";
import type { Construct, IDependable } from "constructs";
import { attribute } from "./cluster";
import { checkSpec } from "./crd-check";
import { PropError } from "./prop-error";
import type { NodeClassProps, Tags } from "./props";
import { chooseSubnets } from "./subnets";

export interface NodeClass {
  readonly spec: { readonly tags?: Tags };
  readonly prerequisites: readonly IDependable[];
}

/** Builds the `spec` of the EC2NodeClass whose props are at `path`. */
export function nodeClass(
  scope: Construct,
  info: ClusterInfo,
  role: iam.IRole,
  props: NodeClassProps,
  path: string,
): NodeClass {
  const { subnets, securityGroups, ...fields } = props;
  if (subnets && fields.subnetSelectorTerms) {
    throw new PropError(`${path}.subnets`, "cannot be set together with subnetSelectorTerms");
  }
  if (securityGroups && fields.securityGroupSelectorTerms) {
    throw new PropError(`${path}.securityGroups`, "cannot be set together with securityGroupSelectorTerms");
  }
  if ("role" in fields) throw new PropError(`${path}.role`, "all classes share the add-on's nodeRole");

  const chosen = fields.subnetSelectorTerms ? undefined : chooseSubnets(scope, info.cluster.vpc, props, path);
  const spec = {
    ...fields,
    role: fields.instanceProfile === undefined ? role.roleName : undefined,
    amiSelectorTerms: fields.amiSelectorTerms ?? [{ alias: "al2023@latest" }],
    subnetSelectorTerms: fields.subnetSelectorTerms ?? chosen?.ids.map((id) => ({ id })),
    securityGroupSelectorTerms:
      fields.securityGroupSelectorTerms ?? groupTerms(info, securityGroups, `${path}.securityGroups`),
  };
  checkSpec("EC2NodeClass", spec, (field) => path + field);
  return { spec, prerequisites: chosen?.prerequisites ?? [] };
}

export function isWindows({ amiFamily, amiSelectorTerms = [] }: NodeClassProps): boolean {
  return [amiFamily, ...amiSelectorTerms.map((term) => term.alias)].some((name) => /^windows/i.test(name ?? ""));
}

function groupTerms(info: ClusterInfo, groups: NodeClassProps["securityGroups"], path: string): { id: string }[] {
  const ids = (groups ?? ["cluster"]).map((group) => {
    if (group === "cluster") return attribute(info, "clusterSecurityGroupId", path);
    const id = typeof group === "string" ? group : group.securityGroupId;
    if (Token.isUnresolved([id])) throw new PropError(path, "the number of groups must be known at synth");
    if (!Token.isUnresolved(id) && !/^sg-[0-9a-z]+$/.test(id)) {
      throw new PropError(path, `${JSON.stringify(id)} is neither a security group ID nor "cluster"`);
    }
    return id;
  });
  return [...new Set(ids)].map((id) => ({ id }));
}
