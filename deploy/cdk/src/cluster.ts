// What the add-on needs of a cluster, alike for one made with aws-eks, one made with aws-eks-v2 and an imported one.

import { type ClusterInfo, utils } from "@aws-quickstart/eks-blueprints";
import { Token, aws_eks as eks, aws_eks_v2 as eksV2 } from "aws-cdk-lib";
import type { Construct } from "constructs";
import { PropError } from "./prop-error";

export const POD_IDENTITY_AGENT = "EksPodIdentityAgentAddOn";

export function hasAddOn(info: ClusterInfo, id: string): boolean {
  const addOns = info.getResourceContext().blueprintProps.addOns ?? [];
  return addOns.some((addOn) => utils.getAddOnNameOrId(addOn) === id);
}

export function isImported(info: ClusterInfo): boolean {
  return !(info.cluster instanceof eks.Cluster || info.clusterv2 instanceof eksV2.Cluster);
}

/** The cluster's name, if it is known at synth. */
export function literalName(info: ClusterInfo): string | undefined {
  // A new cluster's `clusterName` is always a token, and the name that it was given is in a protected field.
  const name: unknown = isImported(info) ? info.cluster.clusterName : Reflect.get(info.cluster, "physicalName");
  return typeof name === "string" && !Token.isUnresolved(name) ? name : undefined;
}

/** Reads an attribute that an imported cluster may lack, in which case CDK throws without naming our prop. */
export function attribute<Name extends "clusterSecurityGroupId" | "openIdConnectProvider">(
  info: ClusterInfo,
  name: Name,
  path: string,
): eks.ICluster[Name] {
  try {
    return info.cluster[name];
  } catch (error) {
    if (!isImported(info)) throw error;
    throw new PropError(path, `the imported cluster has no ${name}; give it one, or choose otherwise here`);
  }
}

export function addChart(scope: Construct, id: string, info: ClusterInfo, options: eks.HelmChartOptions): Construct {
  return info.clusterv2
    ? new eksV2.HelmChart(scope, id, { ...options, cluster: info.clusterv2 })
    : new eks.HelmChart(scope, id, { ...options, cluster: info.cluster });
}

export function addObject(scope: Construct, id: string, info: ClusterInfo, object: object): Construct {
  return info.clusterv2
    ? new eksV2.KubernetesManifest(scope, id, { manifest: [object], cluster: info.clusterv2 })
    : new eks.KubernetesManifest(scope, id, { manifest: [object], cluster: info.cluster });
}
