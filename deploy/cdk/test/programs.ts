// The real programs that judge what a template holds.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { App } from "aws-cdk-lib";
import { parseAllDocuments } from "yaml";
import type { Deployment, KubernetesObject } from "./deployment";

export const repository = join(__dirname, "..", "..", "..", "..");

function run(variable: string, fallback: string, args: string[], input: string): string {
  const program = process.env[variable] ?? fallback;
  const { error, status, stdout, stderr } = spawnSync(program, args, { input, encoding: "utf8" });
  assert.equal(error, undefined, `cannot run ${program}; set ${variable} to its path`);
  assert.equal(status, 0, stdout + stderr);
  return stdout;
}

/** Asserts that `dovetail validate` accepts exactly `count` objects, with no warning. */
export function assertValid(deployment: Deployment, count: number): void {
  const input = deployment.objects.map(({ object }) => JSON.stringify(object)).join("\n---\n");
  const report = run("DOVETAIL", join(repository, "target", "debug", "dovetail"), ["validate", "-f", "-"], input);
  assert.match(report, new RegExp(`^${count} accepted, 0 refused, 0 warnings`, "m"));
}

/** Renders the asset that the template names, with the template's values. */
export function renderChart(deployment: Deployment): KubernetesObject[] {
  const release = deployment.properties(deployment.chartId) as Record<
    "Release" | "Namespace" | "Values" | "ChartAssetURL",
    string
  >;
  const outdir = App.of(deployment.stack)?.outdir ?? "";
  const assets = JSON.parse(readFileSync(join(outdir, `${deployment.stack.artifactId}.assets.json`), "utf8")) as {
    files: Record<string, { source: { path: string } }>;
  };
  const asset = Object.entries(assets.files).find(([hash]) => release.ChartAssetURL.endsWith(`/${hash}.zip`));
  assert(asset, `no asset is uploaded to ${release.ChartAssetURL}`);
  const chart = resolve(outdir, asset[1].source.path);
  const args = [
    "template",
    release.Release,
    chart,
    "--namespace",
    release.Namespace,
    "--kube-version",
    "1.34.0",
    "--values",
    "-",
  ];
  const documents = parseAllDocuments(run("HELM", "helm", args, release.Values));
  return documents.flatMap((document) => (document.toJS() as KubernetesObject | null) ?? []);
}
