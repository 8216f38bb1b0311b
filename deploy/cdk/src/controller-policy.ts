import { CfnJson, Stack, Token, aws_iam as iam } from "aws-cdk-lib";
import type { Construct } from "constructs";
import { readBundled } from "./bundled";

interface Statement {
  readonly Sid: string;
  readonly Condition?: Record<string, object>;
}

interface Subjects {
  readonly clusterName: string;
  readonly nodeRoleArn: string;
  readonly queueArn: string;
}

/** Fills in the policy that every way of installing Dovetail shares. */
export function controllerPolicy(scope: Construct, subjects: Subjects): iam.PolicyDocument {
  const stack = Stack.of(scope);
  const policy = fill(readBundled("controller-policy.json"), {
    Partition: stack.partition,
    Region: stack.region,
    AccountId: stack.account,
    ClusterName: subjects.clusterName,
    NodeRoleArn: subjects.nodeRoleArn,
    QueueArn: subjects.queueArn,
  }) as { Statement: Statement[] };

  // CloudFormation cannot compute a key, so a test with a token in one is built during the deployment.
  for (const { Sid, Condition = {} } of policy.Statement) {
    for (const [operator, test] of Object.entries(Condition)) {
      if (Object.keys(test).some((key) => Token.isUnresolved(key))) {
        Condition[operator] = new CfnJson(scope, Sid + operator, { value: test });
      }
    }
  }
  return iam.PolicyDocument.fromJson(policy);
}

function fill(template: unknown, values: Record<string, string>): unknown {
  if (typeof template === "string") {
    return template.replace(/\$\{(\w+)\}/g, (placeholder, name: string) => {
      const value = values[name];
      if (value === undefined) throw new Error(`the controller's policy has the unknown placeholder ${placeholder}`);
      return value;
    });
  }
  if (Array.isArray(template)) return template.map((item) => fill(item, values));
  if (typeof template !== "object" || template === null) return template;
  return Object.fromEntries(Object.entries(template).map(([key, item]) => [fill(key, values), fill(item, values)]));
}
