// Starts a build: empties build/, and puts there what the package takes from the rest of the repository.

import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { parse, parseAllDocuments } from "yaml";

/**
 * @typedef {{ properties?: Record<string, Schema>, items?: Schema, additionalProperties?: unknown }} Schema
 * @typedef {{ name: string, schema: { openAPIV3Schema: Schema } }} Version
 * @typedef {{ spec: { names: { kind: string }, versions: Version[] } }} Crd
 */

const root = join(dirname(fileURLToPath(import.meta.url)), "..");
const repository = join(root, "..", "..");
const chart = join(repository, "charts", "dovetail");
const build = join(root, "build");
const assets = join(build, "assets");

/**
 * Makes a JSON Schema refuse unknown fields, as Kubernetes does.
 * @param {Schema} schema
 */
function close(schema) {
  if (schema.properties) schema.additionalProperties ??= false;
  if (schema.items) close(schema.items);
  Object.values(schema.properties ?? {}).forEach(close);
}

/**
 * @param {Crd[]} crds
 * @param {string} kind
 */
function specSchema(crds, kind) {
  const version = crds.find((crd) => crd.spec.names.kind === kind)?.spec.versions.find(({ name }) => name === "v1");
  const schema = version?.schema.openAPIV3Schema.properties?.spec;
  if (!schema) throw new Error(`the chart has no CRD for ${kind} v1`);
  close(schema);
  return schema;
}

rmSync(build, { recursive: true, force: true });
cpSync(chart, join(assets, "chart"), { recursive: true });
cpSync(join(repository, "deploy", "controller-policy.json"), join(assets, "controller-policy.json"));
cpSync(join(repository, "LICENSE"), join(build, "LICENSE"));

const documents = parseAllDocuments(readFileSync(join(chart, "files", "crds.yaml"), "utf8"));
/** @type {unknown[]} */
const objects = [];
for (const document of documents) objects.push(document.toJS());
const crds = /** @type {Crd[]} */ (objects);
const specs = { NodePool: specSchema(crds, "NodePool"), EC2NodeClass: specSchema(crds, "EC2NodeClass") };
writeFileSync(join(assets, "specs.json"), JSON.stringify(specs));
writeFileSync(join(assets, "values.json"), JSON.stringify(parse(readFileSync(join(chart, "values.yaml"), "utf8"))));
