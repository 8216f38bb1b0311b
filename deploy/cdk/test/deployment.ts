import type { Stack } from "aws-cdk-lib";
import { Template } from "aws-cdk-lib/assertions";
import assert from "node:assert/strict";
import { type Resources, resolve } from "./intrinsics";

type Properties = Record<string, unknown>;

export interface KubernetesObject {
  readonly kind: string;
  readonly metadata: { readonly name: string; readonly namespace?: string; readonly annotations?: Properties };
  readonly spec: Properties;
  readonly data?: Record<string, string>;
}

export interface Statement {
  readonly Sid?: string;
  readonly Effect: string;
  readonly Action: string | string[];
  readonly Principal?: Properties;
  readonly Resource?: string | string[];
  readonly Condition?: Properties;
}

export interface Role {
  readonly RoleName?: string;
  readonly AssumeRolePolicyDocument: { Statement: Statement[] };
  readonly Policies?: { PolicyDocument: { Statement: Statement[] } }[];
  readonly ManagedPolicyArns?: string[];
}

/** A synthesized stack, seen as it would be deployed. */
export class Deployment {
  readonly resources: Resources;

  constructor(readonly stack: Stack) {
    // This also fails on a cycle of dependencies.
    this.resources = Template.fromStack(stack).toJSON().Resources as Resources;
  }

  /** The logical IDs of a type's resources that start with `prefix`. */
  ids(type: string, prefix = ""): string[] {
    return Object.keys(this.resources).filter((id) => this.resources[id]?.Type === type && id.startsWith(prefix));
  }

  id(type: string, prefix = ""): string {
    const [id, ...others] = this.ids(type, prefix);
    assert(id !== undefined && others.length === 0, `expected one ${type} named ${prefix}*`);
    return id;
  }

  properties(id: string): Properties {
    return resolve(this.resources[id]?.Properties, this.resources) as Properties;
  }

  only(type: string, prefix = ""): Properties {
    return this.properties(this.id(type, prefix));
  }

  role(name: "Controller" | "Nodes"): Role {
    return this.only("AWS::IAM::Role", `Dovetail${name}Role`) as unknown as Role;
  }

  get chartId(): string {
    return this.id("Custom::AWSCDK-EKS-HelmChart", "Dovetail");
  }

  /** Each Kubernetes object, with the logical ID of its manifest. */
  get objects(): { id: string; object: KubernetesObject }[] {
    return this.ids("Custom::AWSCDK-EKS-KubernetesResource").flatMap((id) =>
      (JSON.parse(this.properties(id).Manifest as string) as KubernetesObject[]).map((object) => ({ id, object })),
    );
  }

  find(kind: string, name: string): { id: string; object: KubernetesObject } {
    const found = this.objects.find(({ object }) => object.kind === kind && object.metadata.name === name);
    assert(found, `there is no ${kind} ${name}`);
    return found;
  }

  spec(kind: "NodePool" | "EC2NodeClass", name: string): Properties {
    return this.find(kind, name).object.spec;
  }

  subnetsOf(className: string): string[] {
    return (this.spec("EC2NodeClass", className).subnetSelectorTerms as { id: string }[]).map(({ id }) => id);
  }

  /** All that `id` is told to wait for, directly or not. */
  prerequisites(id: string): Set<string> {
    const reached = new Set(this.resources[id]?.DependsOn);
    for (const next of reached) this.resources[next]?.DependsOn?.forEach((dependency) => reached.add(dependency));
    return reached;
  }

  /** Asserts that `id` is created after each of `earlier`, and so is deleted before them. */
  assertAfter(id: string, earlier: string[]): void {
    const reached = this.prerequisites(id);
    assert.notDeepEqual(earlier, []);
    for (const other of earlier) assert(reached.has(other), `${id} does not wait for ${other}`);
  }
}
