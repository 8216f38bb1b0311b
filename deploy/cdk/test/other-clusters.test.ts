import "./offline";

import * as blueprints from "@aws-quickstart/eks-blueprints";
import { Fn, aws_ec2 as ec2, aws_eks as eks, aws_eks_v2 as eksV2, aws_iam as iam } from "aws-cdk-lib";
import { Annotations, Match } from "aws-cdk-lib/assertions";
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { DovetailAddOn } from "../src";
import { ISSUER, image, importedCluster, newCluster, synth, version, vpc } from "./blueprint";
import { ACCOUNT } from "./intrinsics";
import { assertValid, renderChart } from "./programs";

const nodePools = { default: {} };

describe("on other clusters", () => {
  it("uses aws-auth and installs the agent on the blueprints' default cluster", async () => {
    const stack = await synth({ nodePools });
    const awsAuth = stack.find("ConfigMap", "aws-auth");
    const mappings = JSON.parse(awsAuth.object.data?.mapRoles ?? "") as { rolearn: string }[];
    assert.deepEqual(
      mappings.find(({ rolearn }) => rolearn.endsWith("/DovetailNodeRole-shop")),
      {
        rolearn: `arn:aws:iam::${ACCOUNT}:role/DovetailNodeRole-shop`,
        username: "system:node:{{EC2PrivateDNSName}}",
        groups: ["system:bootstrappers", "system:nodes"],
      },
    );
    assert.deepEqual(stack.ids("AWS::EKS::AccessEntry"), []);
    assert.equal(stack.only("AWS::EKS::Addon").AddonName, "eks-pod-identity-agent");
    stack.assertAfter(stack.chartId, [awsAuth.id, stack.id("AWS::EKS::Addon")]);
    assertValid(stack, 2);
  });

  it("keeps aws-auth from waiting for an add-on that needs nodes", async () => {
    const stack = await synth(undefined, (builder) =>
      builder.addOns(
        new blueprints.AckAddOn({ serviceName: blueprints.AckServiceName.S3 }),
        new DovetailAddOn({ image }),
      ),
    );
    const [earlier = ""] = stack.ids("Custom::AWSCDK-EKS-HelmChart").filter((id) => id !== stack.chartId);
    stack.assertAfter(stack.chartId, [earlier]);
    assert(!stack.prerequisites(stack.id("AWS::IAM::Role", "DovetailNodes")).has(earlier));
  });

  it("uses IRSA and an access entry on an imported cluster", async () => {
    const nodeClasses = {
      default: { subnets: "both" },
      open: { subnets: "public", associatePublicIPAddress: true },
    } as const;
    const stack = await synth({ namespace: "scaling", nodeClasses }, importedCluster());
    assert.deepEqual(stack.subnetsOf("default"), ["subnet-a1", "subnet-b1", "subnet-a2", "subnet-b2"]);
    assert.deepEqual(stack.spec("EC2NodeClass", "default").securityGroupSelectorTerms, [{ id: "sg-imported" }]);
    assert.equal(stack.only("AWS::EKS::AccessEntry").Type, "EC2_LINUX");
    assert.deepEqual(stack.ids("AWS::EKS::PodIdentityAssociation"), []);
    assert.deepEqual(stack.role("Controller").AssumeRolePolicyDocument.Statement[0]?.Condition, {
      StringEquals: {
        [`${ISSUER}:aud`]: "sts.amazonaws.com",
        [`${ISSUER}:sub`]: "system:serviceaccount:scaling:dovetail",
      },
    });
    const account = renderChart(stack).find(
      ({ kind, metadata }) => kind === "ServiceAccount" && metadata.name === "dovetail",
    );
    assert.equal(account?.metadata.namespace, "scaling");
    assert.equal(
      account.metadata.annotations?.["eks.amazonaws.com/role-arn"],
      `arn:aws:iam::${ACCOUNT}:role/DovetailController-shop`,
    );

    const annotations = Annotations.fromStack(stack.stack);
    annotations.hasWarning("*", Match.stringLikeRegexp("nodeClasses.default.associatePublicIPAddress"));
    annotations.hasNoWarning("*", Match.stringLikeRegexp("nodeClasses.open"));
    assertValid(stack, 2);
  });

  it("takes a name that is a token, a role, a chart repository and a VPC that awaits its lookup", async () => {
    const chart = { repository: "oci://registry.example/charts/dovetail", version: "0.2.0" };
    const nodeRole = blueprints.getResource(({ scope }) => iam.Role.fromRoleName(scope, "Own", "own-nodes"));
    const lookup = vpc((scope) => ec2.Vpc.fromLookup(scope, "Vpc", { vpcId: "vpc-1" }));
    const stack = await synth(
      { nodePools, chart, nodeRole, nodeAccess: "none", identity: "podIdentity" },
      importedCluster({ id: "imported", clusterName: Fn.importValue("later") }, lookup),
    );
    const controller = stack.role("Controller");
    const statements = controller.Policies?.[0]?.PolicyDocument.Statement ?? [];
    assert.equal(controller.RoleName, undefined);
    assert.match(JSON.stringify(statements), /"aws:ResourceTag\/kubernetes.io\/cluster\/later":"owned"/);
    assert.equal(
      statements.find(({ Action }) => Action === "iam:PassRole")?.Resource,
      `arn:aws:iam::${ACCOUNT}:role/own-nodes`,
    );
    assert.equal(stack.spec("EC2NodeClass", "default").role, "own-nodes");
    assert.deepEqual([...stack.ids("AWS::EKS::AccessEntry"), ...stack.ids("AWS::IAM::Role", "DovetailNodes")], []);
    assert.equal(stack.only("AWS::EKS::PodIdentityAssociation").ClusterName, "later");
    const { Repository, Version, ChartAssetURL } = stack.properties(stack.chartId);
    assert.deepEqual([Repository, Version, ChartAssetURL], [chart.repository, chart.version, undefined]);
  });

  it("works with aws-eks-v2, and leaves the names to CloudFormation if asked", async () => {
    const provider = new blueprints.GenericClusterProviderV2({
      defaultCapacityType: eksV2.DefaultCapacityType.NODEGROUP,
      managedNodeGroups: [{ id: "system" }],
    });
    const stack = await synth({ nodePools, generateNames: true }, (builder) => builder.clusterProvider(provider));
    assert.equal(stack.only("AWS::EKS::AccessEntry", "Dovetail").Type, "EC2_LINUX");
    assert.deepEqual(stack.spec("EC2NodeClass", "default").securityGroupSelectorTerms, [{ id: "sg-cluster" }]);
    const names = [
      stack.role("Nodes").RoleName,
      stack.role("Controller").RoleName,
      stack.only("AWS::SQS::Queue").QueueName,
    ];
    assert.deepEqual(names, [undefined, undefined, undefined]);
    stack.assertAfter(stack.chartId, [stack.id("AWS::EKS::Nodegroup"), stack.id("AWS::EKS::Addon")]);
    assertValid(stack, 2);
  });

  it("uses IRSA on Fargate", async () => {
    const stack = await synth({}, (builder) =>
      builder.clusterProvider(new blueprints.FargateClusterProvider({ version })),
    );
    assert.equal(
      stack.role("Controller").AssumeRolePolicyDocument.Statement[0]?.Action,
      "sts:AssumeRoleWithWebIdentity",
    );
    assert.deepEqual(stack.ids("AWS::EKS::Addon"), []);
  });

  it("stays within IAM's limits with the longest name, and lets IPv6 nodes assign addresses", async () => {
    const stack = await synth({}, (builder) => {
      newCluster({ clusterName: "n".repeat(100), authenticationMode: eks.AuthenticationMode.API_AND_CONFIG_MAP })(
        builder,
      );
      builder.ipFamily(eks.IpFamily.IP_V6);
    });
    const controller = stack.role("Controller");
    assert.equal(controller.RoleName, undefined);
    assert(JSON.stringify(controller.Policies).length < 10_240);
    assert.match(JSON.stringify(stack.role("Nodes").Policies), /ec2:AssignIpv6Addresses/);
    assert.equal(stack.only("AWS::EKS::AccessEntry", "Dovetail").Type, "EC2_LINUX");
  });
});
