// The files that scripts/bundle.mjs takes from the rest of the repository.

import { readFileSync } from "node:fs";
import { join } from "node:path";

const directory = join(__dirname, "..", "assets");

export const chartDirectory = join(directory, "chart");

export function readBundled(name: string): unknown {
  return JSON.parse(readFileSync(join(directory, name), "utf8"));
}
