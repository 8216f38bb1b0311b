import "./offline";

import * as blueprints from "@aws-quickstart/eks-blueprints";
import { Duration, Fn, aws_ec2 as ec2, aws_eks as eks } from "aws-cdk-lib";
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { type Setup, build, importedCluster, newCluster, version, vpc } from "./blueprint";

const inClass = (props: object): object => ({ nodeClasses: { a: props } });
const inPool = (props: object): object => ({ nodePools: { p: props } });

const onlyPublic = (mapPublicIpOnLaunch: boolean): Setup =>
  importedCluster(
    {},
    vpc(
      (stack) =>
        new ec2.Vpc(stack, "Vpc", {
          subnetConfiguration: [{ name: "open", subnetType: ec2.SubnetType.PUBLIC, mapPublicIpOnLaunch }],
        }),
    ),
  );
const fargate: Setup = (builder) => builder.clusterProvider(new blueprints.FargateClusterProvider({ version }));

/** The start of the message, the props, and the cluster if it matters. */
const cases: [string, object, Setup?][] = [
  ["image: is required", { image: undefined }],
  ["image.repository: is required", { image: { tag: "1" } }],
  ["image.digest: must match", { image: { repository: "r", digest: "abc" } }],
  ["nodepools: is unknown", { nodepools: {} }],
  ["namespace: must match", { namespace: "Kube_System" }],
  ["chart.version: is required", { chart: { repository: "oci://registry.example/dovetail" } }],
  ["timeout: must be at most 15 minutes", { timeout: Duration.hours(1) }],
  ["values.replicas: must be", { values: { replicas: "two" } }],
  ["values.settings.clusterName: is set by the add-on", { values: { settings: { clusterName: "other" } } }],
  ["identity: must be one of podIdentity, irsa", { identity: "IRSA" }],
  [
    "identity: the imported cluster has no openIdConnectProvider",
    {},
    importedCluster({ openIdConnectProvider: undefined }),
  ],
  ["identity: Pod Identity does not work on Fargate", { identity: "podIdentity" }, fargate],
  ["nodeAccess: this cluster has no aws-auth", { nodeAccess: "awsAuth" }],
  [
    "nodeAccess: an access entry needs",
    { nodeAccess: "accessEntry" },
    newCluster({ authenticationMode: eks.AuthenticationMode.CONFIG_MAP }),
  ],

  ["nodeClasses.Big: the name", { nodeClasses: { Big: {} } }],
  ['nodeClasses.a.subnets: must be one of private, public, both, not "all"', inClass({ subnets: "all" })],
  ["nodeClasses.a.subnets.subnetIds: is unknown", inClass({ subnets: { subnetIds: ["subnet-a1"] } })],
  ["nodeClasses.a.subnets: selects no subnet", inClass({ subnets: { availabilityZones: ["us-west-2z"] } })],
  ["nodeClasses.a.subnets: There are no subnet groups with name 'db'", inClass({ subnets: { subnetGroupName: "db" } })],
  ['nodeClasses.a.subnets: "sg-1" is not a subnet ID', inClass({ subnets: ["sg-1"] })],
  [
    "nodeClasses.a.subnets: selects 31 subnets",
    inClass({ subnets: Array.from({ length: 31 }, (_, n) => `subnet-${n}`) }),
  ],
  [
    "nodeClasses.a.subnets: the number of subnets must be known",
    inClass({ subnets: Fn.split(",", Fn.importValue("ids")) }),
  ],
  [
    "nodeClasses.a.subnets: cannot be set together",
    inClass({ subnets: "both", subnetSelectorTerms: [{ id: "subnet-1" }] }),
  ],
  ["nodeClasses.a.subnets: the VPC has no private subnet", inClass({}), onlyPublic(true)],
  [
    "nodeClasses.a.associatePublicIPAddress: shop/Vpc/openSubnet1 assigns no",
    inClass({ subnets: "public" }),
    onlyPublic(false),
  ],
  ['nodeClasses.a.securityGroups: "nodes" is neither', inClass({ securityGroups: ["nodes"] })],
  [
    "nodeClasses.a.securityGroups: the imported cluster has no",
    inClass({}),
    importedCluster({ clusterSecurityGroupId: undefined }),
  ],
  ["nodeClasses.a.role: all classes share", inClass({ role: "other" })],
  ["nodeClasses.a.kubelet.maxpods: is unknown", inClass({ kubelet: { maxpods: 20 } })],
  ["nodeClasses.a.tags: the controller sets these tags", inClass({ tags: { "karpenter.sh/nodepool": "p" } })],
  [
    "nodeClasses.a: amiFamily is required",
    inClass({ amiSelectorTerms: [{ id: "ami-1" }], userData: Fn.importValue("text") }),
  ],
  ["nodeClasses.a: the add-on admits only Linux", inClass({ amiSelectorTerms: [{ alias: "windows2022@latest" }] })],

  ["nodePools.p.nodeClass: must name one of nodeClasses: default", inPool({ nodeClass: "gpu" })],
  ["nodePools.p.nodeClass: must name one of nodeClasses: a, b", { nodeClasses: { a: {}, b: {} }, ...inPool({}) }],
  [
    "nodePools.p.tags: the class name a-p is taken",
    { nodeClasses: { a: {}, "a-p": {} }, ...inPool({ nodeClass: "a", tags: { k: "v" } }) },
  ],
  ["nodePools.p.tags.cost: must be string", inPool({ tags: { cost: 1 } })],
  ["nodePools.p.limts: is unknown", inPool({ limts: { cpu: 1 } })],
  ["nodePools.p.limits.memory: must match", inPool({ limits: { memory: "4GB" } })],
  ["nodePools.p.weight: must be >= 1, not 0", inPool({ weight: 0 })],
  ["nodePools.p.labels.team: must match", inPool({ labels: { team: "a b" } })],
  [
    "nodePools.p.labels: the only labels allowed under karpenter.sh",
    inPool({ labels: { "karpenter.sh/nodepool": "p" } }),
  ],
  ["nodePools.p.taints[0].effect: must be one of", inPool({ taints: [{ key: "k", effect: "NO_SCHEDULE" }] })],
  ["nodePools.p.requirements: the operator In needs", inPool({ requirements: [{ key: "k", operator: "In" }] })],
  [
    "nodePools.p.disruption.consolidateAfter: is required",
    inPool({ disruption: { consolidationPolicy: "WhenEmpty" } }),
  ],
];

describe("a synth fails with", () => {
  for (const [message, props, setup = importedCluster()] of cases) {
    it(message, async () => {
      const expected = `DovetailAddOn: ${message}`;
      await assert.rejects(
        async () => build(props, setup),
        (error: Error) => {
          assert.equal(error.message.slice(0, expected.length), expected);
          return true;
        },
      );
    });
  }

  it("another autoscaler, even one that is listed later", async () => {
    const setup: Setup = (builder) => builder.addOns(new blueprints.KarpenterV1AddOn());
    await assert.rejects(async () => build({}, setup), /cannot share a cluster with KarpenterV1AddOn/);
  });

  it("Auto Mode", async () => {
    const setup: Setup = (builder) => builder.clusterProvider(new blueprints.AutomodeClusterProvider({}));
    await assert.rejects(async () => build({}, setup), /cannot share a cluster with EKS Auto Mode/);
  });
});
