// Stands in for CloudFormation: gives each reference in a template a value like the one that it would get.

import assert from "node:assert/strict";

export const ACCOUNT = "111122223333";
export const REGION = "us-west-2";
export const CLUSTER = "shop";

export interface Resource {
  readonly Type: string;
  readonly Properties?: Record<string, unknown>;
  readonly DependsOn?: string[];
}

export type Resources = Record<string, Resource>;

export function resolve(value: unknown, resources: Resources): unknown {
  if (Array.isArray(value)) return value.map((item) => resolve(item, resources));
  if (typeof value !== "object" || value === null) return value;
  const fields = Object.fromEntries(Object.entries(value).map(([key, item]) => [key, resolve(item, resources)]));
  if ("Ref" in fields) return reference(fields.Ref as string, "Ref", resources);
  if ("Fn::GetAtt" in fields) return reference(...(fields["Fn::GetAtt"] as [string, string]), resources);
  // The tests name each export after its value.
  if ("Fn::ImportValue" in fields) return fields["Fn::ImportValue"];
  if ("Fn::Join" in fields) {
    const [separator, parts] = fields["Fn::Join"] as [string, string[]];
    return parts.join(separator);
  }
  if ("Fn::Split" in fields) {
    const [separator, text] = fields["Fn::Split"] as [string, string];
    return text.split(separator);
  }
  if ("Fn::Select" in fields) {
    const [index, items] = fields["Fn::Select"] as [number, unknown[]];
    return items[index];
  }
  return fields;
}

function reference(id: string, attribute: string, resources: Resources): unknown {
  if (id === "AWS::Partition") return "aws";
  const resource = resources[id];
  assert(resource, `the template has no ${id}`);
  const property = (name: string): string =>
    (resolve(resource.Properties?.[name], resources) as string | undefined) ?? id;
  switch (`${resource.Type} ${attribute}`) {
    case "AWS::EC2::Subnet Ref":
      return `subnet-${/(Public|Private)Subnet\d/.exec(id)?.[0].replace("Subnet", "").toLowerCase() ?? id.toLowerCase()}`;
    case "AWS::EC2::SecurityGroup GroupId":
      return "sg-extra";
    case "AWS::IAM::Role Ref":
      return property("RoleName");
    case "AWS::IAM::Role Arn":
      return `arn:aws:iam::${ACCOUNT}:role/${property("RoleName")}`;
    case "AWS::SQS::Queue QueueName":
      return property("QueueName");
    case "AWS::SQS::Queue Arn":
      return `arn:aws:sqs:${REGION}:${ACCOUNT}:${property("QueueName")}`;
    case "Custom::AWSCDK-EKS-Cluster Ref":
    case "AWS::EKS::Cluster Ref":
      return CLUSTER;
    case "Custom::AWSCDK-EKS-Cluster ClusterSecurityGroupId":
    case "AWS::EKS::Cluster ClusterSecurityGroupId":
      return "sg-cluster";
    case "Custom::AWSCDKOpenIdConnectProvider Ref":
      return `arn:aws:iam::${ACCOUNT}:oidc-provider/issuer.example`;
    case "Custom::AWSCDKCfnJson Value":
      return JSON.parse(property("Value"));
    default:
      return `${id}.${attribute}`;
  }
}
