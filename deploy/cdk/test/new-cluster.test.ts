import "./offline";

import * as blueprints from "@aws-quickstart/eks-blueprints";
import { Fn, aws_ec2 as ec2, aws_eks as eks } from "aws-cdk-lib";
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { before, describe, it } from "node:test";
import { type Props, type Setup, image, newCluster, synth } from "./blueprint";
import type { Deployment, Statement } from "./deployment";
import { ACCOUNT, CLUSTER, REGION } from "./intrinsics";
import { assertValid, renderChart, repository } from "./programs";

const NODE_ROLE_ARN = `arn:aws:iam::${ACCOUNT}:role/DovetailNodeRole-shop`;
const QUEUE_ARN = `arn:aws:sqs:${REGION}:${ACCOUNT}:Dovetail-shop`;
const USER_DATA = "#!/bin/bash\necho \"${HOME}\" '{{a}}' \\ $&\n";

const setup: Setup = (builder) => {
  newCluster({ authenticationMode: eks.AuthenticationMode.API })(builder);
  builder
    .resourceProvider("vpc", new blueprints.VpcProvider())
    .resourceProvider("group", {
      provide: (context) => new ec2.SecurityGroup(context.scope, "Extra", { vpc: context.get("vpc") as ec2.IVpc }),
    })
    .addOns(
      new blueprints.CoreDnsAddOn("v1.12.3-eksbuild.1"),
      new blueprints.EksPodIdentityAgentAddOn("v1.3.10-eksbuild.2"),
    );
};

const props: Props = {
  values: { replicas: 3, settings: { steering: false }, controller: { env: [{ name: "EXTRA", value: "1" }] } },
  nodeClasses: {
    private: {},
    public: { subnets: "public", tags: { team: "edge", tier: "web" } },
    both: {
      subnets: "both",
      securityGroups: ["cluster", blueprints.getNamedResource<ec2.ISecurityGroup>("group"), "sg-0abc"],
    },
    zone: { subnets: { subnetType: ec2.SubnetType.PUBLIC, availabilityZones: ["dummy1b"] }, userData: USER_DATA },
    listed: {
      subnets: ["subnet-0abc", Fn.importValue("subnet-0def"), "subnet-0abc"],
      amiSelectorTerms: [{ alias: Fn.importValue("bottlerocket@latest") }],
    },
    tagged: {
      subnetSelectorTerms: [{ tags: { tier: "nodes" } }],
      securityGroupSelectorTerms: [{ name: "nodes" }],
      instanceProfile: "nodes",
    },
  },
  nodePools: {
    plain: { nodeClass: "private" },
    web: {
      nodeClass: "public",
      tags: { team: "web" },
      labels: { team: "web" },
      annotations: { owner: "web@example.com" },
      taints: [{ key: "web", value: "only", effect: "NoSchedule" }],
      startupTaints: [{ key: "warming", effect: "NoExecute" }],
      requirements: [{ key: "karpenter.sh/capacity-type", operator: "In", values: ["spot"] }],
      expireAfter: "24h",
      limits: { cpu: 100, memory: "400Gi" },
      weight: 10,
      disruption: { consolidateAfter: "5m", budgets: [{ nodes: "20%" }] },
    },
  },
};

describe("on a new cluster", () => {
  let stack: Deployment;
  before(async () => {
    stack = await synth(props, setup);
  });

  it("selects exactly the chosen subnets", () => {
    const privateIds = ["subnet-private1", "subnet-private2", "subnet-private3"];
    const publicIds = ["subnet-public1", "subnet-public2", "subnet-public3"];
    assert.deepEqual(stack.subnetsOf("private"), privateIds);
    assert.deepEqual(stack.subnetsOf("public"), publicIds);
    assert.deepEqual(stack.subnetsOf("both"), [...privateIds, ...publicIds]);
    assert.deepEqual(stack.subnetsOf("zone"), ["subnet-public2"]);
    assert.deepEqual(stack.subnetsOf("listed"), ["subnet-0abc", "subnet-0def"]);
  });

  it("writes only what the CRDs require, with the cluster's own security group", () => {
    assert.deepEqual(stack.spec("EC2NodeClass", "private"), {
      role: "DovetailNodeRole-shop",
      amiSelectorTerms: [{ alias: "al2023@latest" }],
      subnetSelectorTerms: stack.subnetsOf("private").map((id) => ({ id })),
      securityGroupSelectorTerms: [{ id: "sg-cluster" }],
    });
    assert.deepEqual(stack.spec("NodePool", "plain"), {
      template: {
        spec: { requirements: [], nodeClassRef: { group: "karpenter.k8s.aws", kind: "EC2NodeClass", name: "private" } },
      },
    });
  });

  it("passes on a class's own groups, terms, profile and user data", () => {
    assert.deepEqual(stack.spec("EC2NodeClass", "both").securityGroupSelectorTerms, [
      { id: "sg-cluster" },
      { id: "sg-extra" },
      { id: "sg-0abc" },
    ]);
    assert.deepEqual(stack.spec("EC2NodeClass", "tagged"), {
      ...props.nodeClasses?.tagged,
      amiSelectorTerms: [{ alias: "al2023@latest" }],
    });
    assert.equal(stack.spec("EC2NodeClass", "zone").userData, USER_DATA);
  });

  it("puts each prop of a pool in its place, and its tags in a copy of its class", () => {
    assert.deepEqual(stack.spec("NodePool", "web"), {
      template: {
        metadata: { labels: { team: "web" }, annotations: { owner: "web@example.com" } },
        spec: {
          taints: [{ key: "web", value: "only", effect: "NoSchedule" }],
          startupTaints: [{ key: "warming", effect: "NoExecute" }],
          requirements: [{ key: "karpenter.sh/capacity-type", operator: "In", values: ["spot"] }],
          expireAfter: "24h",
          nodeClassRef: { group: "karpenter.k8s.aws", kind: "EC2NodeClass", name: "public-web" },
        },
      },
      limits: { cpu: 100, memory: "400Gi" },
      weight: 10,
      disruption: { consolidateAfter: "5m", budgets: [{ nodes: "20%" }] },
    });
    const shared = stack.spec("EC2NodeClass", "public");
    assert.deepEqual(shared.tags, { team: "edge", tier: "web" });
    assert.deepEqual(stack.spec("EC2NodeClass", "public-web"), { ...shared, tags: { team: "web", tier: "web" } });
  });

  it("has only objects that dovetail validate accepts", () => {
    assertValid(stack, 9);
  });

  it("tags no subnet or security group", async () => {
    const without = await synth(undefined, setup);
    const network = [...without.ids("AWS::EC2::Subnet"), ...without.ids("AWS::EC2::SecurityGroup")];
    assert.equal(network.length, 8);
    for (const id of network) assert.deepEqual(stack.resources[id], without.resources[id]);

    // Nor is there a custom resource that could tag them during the deployment.
    const added = Object.entries(stack.resources).filter(([id]) => !(id in without.resources));
    assert.deepEqual([...new Set(added.map(([, { Type }]) => Type))].sort(), [
      "AWS::EKS::AccessEntry",
      "AWS::EKS::PodIdentityAssociation",
      "AWS::Events::Rule",
      "AWS::IAM::Role",
      "AWS::SQS::Queue",
      "AWS::SQS::QueuePolicy",
      "Custom::AWSCDK-EKS-HelmChart",
      "Custom::AWSCDK-EKS-KubernetesResource",
    ]);
  });

  it("lets nodes join through an access entry", () => {
    assert.deepEqual(stack.only("AWS::EKS::AccessEntry", "Dovetail"), {
      ClusterName: CLUSTER,
      PrincipalArn: NODE_ROLE_ARN,
      Type: "EC2_LINUX",
    });
    const role = stack.role("Nodes");
    assert.deepEqual(role.AssumeRolePolicyDocument.Statement[0]?.Principal, { Service: "ec2.amazonaws.com" });
    assert(role.ManagedPolicyArns?.includes("arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy"));
  });

  it("binds the controller's role by Pod Identity, with the blueprint's agent alone", () => {
    assert.deepEqual(stack.only("AWS::EKS::PodIdentityAssociation"), {
      ClusterName: CLUSTER,
      Namespace: "kube-system",
      ServiceAccount: "dovetail",
      RoleArn: `arn:aws:iam::${ACCOUNT}:role/DovetailController-shop`,
    });
    assert.deepEqual(stack.role("Controller").AssumeRolePolicyDocument.Statement, [
      {
        Effect: "Allow",
        Action: ["sts:AssumeRole", "sts:TagSession"],
        Principal: { Service: "pods.eks.amazonaws.com" },
      },
    ]);
    const addOns = stack.ids("AWS::EKS::Addon").map((id) => stack.properties(id).AddonName);
    assert.deepEqual(addOns.sort(), ["coredns", "eks-pod-identity-agent"]);
  });

  it("gives the controller the shared policy", () => {
    const text = readFileSync(join(repository, "deploy", "controller-policy.json"), "utf8")
      .replaceAll("${Partition}", "aws")
      .replaceAll("${Region}", REGION)
      .replaceAll("${AccountId}", ACCOUNT)
      .replaceAll("${ClusterName}", CLUSTER)
      .replaceAll("${NodeRoleArn}", NODE_ROLE_ARN)
      .replaceAll("${QueueArn}", QUEUE_ARN);
    assert.deepEqual(stack.role("Controller").Policies?.[0]?.PolicyDocument, JSON.parse(text));
  });

  it("sends every kind of interruption to the queue", () => {
    const rules = stack.ids("AWS::Events::Rule").map((id) => stack.properties(id));
    assert.deepEqual(
      rules.map(({ EventPattern }) => EventPattern),
      [
        { source: ["aws.health"], "detail-type": ["AWS Health Event"] },
        { source: ["aws.ec2"], "detail-type": ["EC2 Spot Instance Interruption Warning"] },
        { source: ["aws.ec2"], "detail-type": ["EC2 Instance Rebalance Recommendation"] },
        { source: ["aws.ec2"], "detail-type": ["EC2 Instance State-change Notification"] },
        { source: ["aws.ec2"], "detail-type": ["EC2 Capacity Reservation Instance Interruption Warning"] },
      ],
    );
    for (const rule of rules) assert.deepEqual(rule.Targets, [{ Arn: QUEUE_ARN, Id: "Target0" }]);
    const { Statement } = stack.only("AWS::SQS::QueuePolicy").PolicyDocument as { Statement: Statement[] };
    assert(
      Statement.some((it) => it.Principal?.Service === "events.amazonaws.com" && it.Action.includes("sqs:SendMessage")),
    );
  });

  it("removes pools, then classes, then the controller, and then what it needs", () => {
    const classId = stack.find("EC2NodeClass", "public-web").id;
    stack.assertAfter(stack.find("NodePool", "web").id, [classId]);
    stack.assertAfter(classId, [stack.chartId, ...stack.ids("AWS::EC2::Route").filter((id) => id.includes("Public"))]);
    stack.assertAfter(stack.chartId, [
      ...stack.ids("AWS::IAM::Role", "Dovetail"),
      ...stack.ids("AWS::EKS::Addon"),
      stack.id("AWS::EKS::AccessEntry", "Dovetail"),
      stack.id("AWS::EKS::PodIdentityAssociation"),
      stack.id("AWS::EKS::Nodegroup"),
      stack.id("AWS::SQS::Queue"),
    ]);
    assert.equal(stack.properties(stack.chartId).Wait, true);
  });

  it("has a chart that Helm renders, with the CRDs and the bound service account", () => {
    const objects = renderChart(stack);
    const names = (kind: string): string[] => objects.filter((it) => it.kind === kind).map((it) => it.metadata.name);
    assert(names("CustomResourceDefinition").includes("nodepools.karpenter.sh"));
    assert(names("CustomResourceDefinition").includes("ec2nodeclasses.karpenter.k8s.aws"));
    assert(names("ServiceAccount").includes("dovetail"));

    const { replicas, template } = objects.find((it) => it.kind === "Deployment")?.spec as {
      replicas: number;
      template: {
        spec: { serviceAccountName: string; containers: [{ image: string; env: { name: string; value?: string }[] }] };
      };
    };
    const [container] = template.spec.containers;
    const env = Object.fromEntries(container.env.map(({ name, value }) => [name, value]));
    assert.equal(replicas, 3);
    assert.equal(template.spec.serviceAccountName, "dovetail");
    assert.equal(container.image, `${image.repository}:${image.tag}`);
    assert.deepEqual(
      [env.CLUSTER_NAME, env.INTERRUPTION_QUEUE, env.AWS_REGION, env.STEERING, env.EXTRA],
      [CLUSTER, "Dovetail-shop", REGION, "off", "1"],
    );
  });
});
