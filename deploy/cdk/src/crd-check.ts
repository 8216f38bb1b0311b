// Checks objects against the chart's own CRDs, so that a mistake fails the synth and not the deployment.

import { type CelInput, run } from "@bufbuild/cel";
import type { AnySchemaObject, SchemaObject, SchemaValidateFunction } from "ajv";
import { Token } from "aws-cdk-lib";
import { readBundled } from "./bundled";
import { type PropPath, checkSchema, newAjv } from "./schema";

type Kind = "NodePool" | "EC2NodeClass";

interface Rule {
  readonly rule: string;
  readonly message: string;
}

const RULES = "x-kubernetes-validations";

const meetsRules: SchemaValidateFunction = (rules: Rule[], value: unknown, schema?: AnySchemaObject) => {
  const broken = rules.filter(
    ({ rule }) => canJudge(rule, value, schema) && run(rule, { self: toCel(value) }) !== true,
  );
  meetsRules.errors = broken.map(({ message }) => ({ keyword: RULES, message, params: {} }));
  return broken.length === 0;
};

const ajv = newAjv();
ajv.addKeyword({ keyword: RULES, validate: meetsRules, post: true });
const schemas = readBundled("specs.json") as Record<Kind, SchemaObject>;

export function checkSpec(kind: Kind, spec: object, propPath: PropPath): void {
  checkSchema(schemas[kind], spec, propPath, ajv);
}

/** False if the rule needs the stored object, or reads what is not known until the deployment. */
function canJudge(rule: string, value: unknown, schema: AnySchemaObject | undefined): boolean {
  if (rule.includes("oldSelf")) return false;
  if (!schema?.properties || typeof value !== "object" || value === null) return !holdsToken(value);
  return !Object.entries(value).some(([name, field]) => rule.includes(`self.${name}`) && holdsToken(field));
}

function holdsToken(value: unknown): boolean {
  return (
    Token.isUnresolved(value) || (typeof value === "object" && value !== null && Object.values(value).some(holdsToken))
  );
}

/** Drops the fields that are undefined. */
function toCel(value: unknown): CelInput {
  return JSON.parse(
    JSON.stringify(value, (_key, item: unknown) => (Token.isUnresolved(item) ? "token" : item)),
  ) as CelInput;
}
