import Ajv, { type ErrorObject, type Schema } from "ajv";
import { Token } from "aws-cdk-lib";
import { PropError } from "./prop-error";

/** Maps a field of the checked value, such as `.limits.cpu`, to the prop that it came from. */
export type PropPath = (field: string) => string;

export function newAjv(): Ajv {
  return new Ajv({ strict: false, allErrors: true, verbose: true, validateFormats: false });
}

const plain = newAjv();

/** Throws for the first fault in `value`. A token has no value yet, so it passes. */
export function checkSchema(schema: Schema, value: unknown, propPath: PropPath, ajv = plain): void {
  const validate = ajv.compile(schema);
  validate(value);
  const fault = validate.errors?.find((error) => error.keyword !== "if" && !Token.isUnresolved(error.data));
  if (!fault) return;
  const steps = fault.instancePath.split("/").slice(1);
  const field = steps.map((step) => (/^\d+$/.test(step) ? `[${step}]` : `.${step.replace(/~1/g, "/")}`)).join("");
  const [child, problem] = describe(fault);
  throw new PropError(propPath(field + child), problem);
}

function describe({ keyword, params, message = "is wrong", data }: ErrorObject): [child: string, problem: string] {
  const given = typeof data === "object" ? "" : `, not ${JSON.stringify(data)}`;
  switch (keyword) {
    case "required":
      return [`.${String(params.missingProperty)}`, "is required"];
    case "additionalProperties":
      return [`.${String(params.additionalProperty)}`, "is unknown"];
    case "enum":
      return ["", `must be one of ${(params.allowedValues as unknown[]).join(", ")}${given}`];
    default:
      return ["", keyword.startsWith("x-") ? message : message + given];
  }
}
