import type { DovetailAddOnProps } from "./props";
import { checkSchema } from "./schema";

const text = { type: "string", minLength: 1 };
const anyObject = { type: "object" };

function object(properties: Record<string, object>, required: string[] = []): object {
  return { type: "object", properties, required, additionalProperties: false };
}

/** A map whose values have these fields, and others that are left to the CRD. */
function mapOf(properties: Record<string, object>): object {
  return { type: "object", additionalProperties: { type: "object", properties } };
}

// CDK ignores a misspelt key in a selection, and then selects every private subnet.
const selection = object({
  availabilityZones: { type: "array" },
  onePerAz: { type: "boolean" },
  subnetFilters: { type: "array" },
  subnetGroupName: text,
  subnetType: text,
  subnets: { type: "array" },
});

const subnets = {
  if: { type: "array" },
  then: { items: text },
  else: { if: anyObject, then: selection, else: { enum: ["private", "public", "both"] } },
};

const schema = object(
  {
    image: object({ repository: text, tag: text, digest: text }, ["repository"]),
    nodeClasses: mapOf({ subnets, securityGroups: { type: "array", minItems: 1, maxItems: 30 } }),
    nodePools: mapOf({ nodeClass: text, tags: anyObject, disruption: anyObject }),
    identity: { enum: ["podIdentity", "irsa"] },
    nodeAccess: { enum: ["accessEntry", "awsAuth", "none"] },
    nodeRole: anyObject,
    generateNames: { type: "boolean" },
    namespace: { type: "string", maxLength: 63, pattern: "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$" },
    chart: object({ repository: { type: "string", pattern: "^(https?|oci)://" }, version: text }, [
      "repository",
      "version",
    ]),
    values: anyObject,
    timeout: anyObject,
  },
  ["image"],
);

/** Catches what the types cannot, and what an app in plain JavaScript gets wrong. */
export function checkProps(props: DovetailAddOnProps | undefined): void {
  checkSchema(schema, props ?? {}, (field) => field.slice(1));
}
