/** A prop that cannot work. `path` leads to it from the add-on's props, as in `nodePools.web.weight`. */
export class PropError extends Error {
  constructor(path: string, problem: string) {
    super(`DovetailAddOn: ${path}: ${problem}`);
  }
}
