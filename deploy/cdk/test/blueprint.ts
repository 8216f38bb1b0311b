import "./offline";

import * as blueprints from "@aws-quickstart/eks-blueprints";
import { App, Stack, aws_ec2 as ec2, aws_eks as eks } from "aws-cdk-lib";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DovetailAddOn, type DovetailAddOnProps } from "../src";
import { Deployment } from "./deployment";
import { ACCOUNT, CLUSTER, REGION } from "./intrinsics";

export const image = { repository: "registry.example/dovetail", tag: "1.2.3" };
export const version = eks.KubernetesVersion.V1_34;

export type Builder = blueprints.BlueprintBuilder;
export type Setup = (builder: Builder) => unknown;
export type Props = Partial<DovetailAddOnProps>;

const output = mkdtempSync(join(tmpdir(), "dovetail-cdk-"));
process.on("exit", () => {
  rmSync(output, { recursive: true });
});

/** Builds a blueprint. The add-on, if there are props for it, comes before any that `setup` adds. */
export function build(props: Props | undefined, setup?: Setup): Promise<blueprints.EksBlueprint> {
  const app = new App({
    outdir: mkdtempSync(join(output, "app-")),
    // Staging would copy the layer with kubectl and Helm for each app.
    context: { "aws:cdk:disable-asset-staging": true },
  });
  const builder = blueprints.EksBlueprint.builder().account(ACCOUNT).region(REGION).version(version);
  if (props) builder.addOns(new DovetailAddOn({ image, ...props }));
  setup?.(builder);
  return builder.buildAsync(app, CLUSTER);
}

export async function synth(props: Props | undefined, setup?: Setup): Promise<Deployment> {
  return new Deployment(await build(props, setup));
}

export function newCluster(props: blueprints.GenericClusterProviderProps): Setup {
  const provider = new blueprints.GenericClusterProvider({ managedNodeGroups: [{ id: "system" }], ...props });
  return (builder) => builder.clusterProvider(provider);
}

export function vpc(provide: (stack: Stack) => ec2.IVpc): Setup {
  return (builder) => builder.resourceProvider("vpc", { provide: ({ scope }) => provide(Stack.of(scope)) });
}

export const importedVpc = vpc((stack) =>
  ec2.Vpc.fromVpcAttributes(stack, "Vpc", {
    vpcId: "vpc-1",
    availabilityZones: [`${REGION}a`, `${REGION}b`],
    privateSubnetIds: ["subnet-a1", "subnet-b1"],
    publicSubnetIds: ["subnet-a2", "subnet-b2"],
  }),
);

export const ISSUER = `oidc.eks.${REGION}.amazonaws.com/id/ABC`;

export function importedCluster(
  attributes: Partial<blueprints.ImportClusterProviderProps> = {},
  network = importedVpc,
): Setup {
  const provider = new blueprints.ImportClusterProvider({
    clusterName: CLUSTER,
    version,
    kubectlRoleArn: `arn:aws:iam::${ACCOUNT}:role/kubectl`,
    clusterSecurityGroupId: "sg-imported",
    openIdConnectProvider: blueprints.getResource(({ scope }) =>
      eks.OpenIdConnectProvider.fromOpenIdConnectProviderArn(
        scope,
        "Oidc",
        `arn:aws:iam::${ACCOUNT}:oidc-provider/${ISSUER}`,
      ),
    ),
    ...attributes,
  });
  return (builder) => network(builder.clusterProvider(provider));
}
