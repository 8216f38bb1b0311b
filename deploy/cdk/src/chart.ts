import type { ClusterInfo } from "@aws-quickstart/eks-blueprints";
import type { SchemaObject } from "ajv";
import { Duration, Stack, Token, aws_s3_assets as assets, type aws_sqs as sqs } from "aws-cdk-lib";
import type { Construct } from "constructs";
import { chartDirectory, readBundled } from "./bundled";
import { addChart } from "./cluster";
import type { ControllerIdentity } from "./controller-identity";
import { PropError } from "./prop-error";
import type { DovetailAddOnProps } from "./props";
import { checkSchema } from "./schema";

const NAME = "dovetail";

/** The life of the Lambda function that runs Helm. */
const MAX_TIMEOUT = Duration.minutes(15);

type Values = Readonly<Record<string, unknown>>;

const defaults = readBundled("values.json") as Values;
const schema = readBundled("chart/values.schema.json") as SchemaObject;

interface Surroundings {
  readonly namespace: string;
  readonly controller: ControllerIdentity;
  readonly queue: sqs.IQueue;
}

export function installChart(
  scope: Construct,
  info: ClusterInfo,
  props: DovetailAddOnProps,
  surroundings: Surroundings,
): Construct {
  const timeout = props.timeout ?? Duration.minutes(10);
  if (timeout.toMilliseconds() > MAX_TIMEOUT.toMilliseconds()) {
    throw new PropError("timeout", `must be at most ${MAX_TIMEOUT.toHumanString()}`);
  }
  const own = {
    settings: { clusterName: info.cluster.clusterName, interruptionQueue: surroundings.queue.queueName },
    serviceAccount: { create: true, ...surroundings.controller.serviceAccount },
    controller: { image: props.image },
  };
  const values = combine(props.values ?? {}, own, "values");
  // Another version of the chart may take other values.
  if (!props.chart) {
    const propPath = (field: string): string => `values${field}`.replace(/^values\.controller\.image\b/, "image");
    checkSchema(schema, withDefaults(values, defaults), propPath);
  }
  return addChart(scope, "Chart", info, {
    ...(props.chart
      ? { chart: NAME, ...props.chart }
      : { chartAsset: new assets.Asset(scope, "ChartAsset", { path: chartDirectory }) }),
    release: NAME,
    namespace: surroundings.namespace,
    values: withRegion(values, Stack.of(scope).region),
    wait: true,
    timeout,
  });
}

function isMap(value: unknown): value is Values {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !Token.isUnresolved(value);
}

/** Adds the add-on's values to the user's. Another value for one of them would part the chart from its IAM. */
function combine(user: Values, own: Values, path: string): Values {
  const combined = { ...user };
  for (const [key, value] of Object.entries(own)) {
    const given = user[key];
    if (given === undefined) combined[key] = value;
    else if (isMap(given) && isMap(value)) combined[key] = combine(given, value, `${path}.${key}`);
    else if (isMap(value)) throw new PropError(`${path}.${key}`, "must be object");
    else if (value !== undefined) throw new PropError(`${path}.${key}`, "is set by the add-on");
  }
  return combined;
}

/** What Helm checks against the schema: maps are merged, and null removes a default. */
function withDefaults(values: Values, base: Values): Values {
  const merged = Object.entries({ ...base, ...values }).map(([key, value]): [string, unknown] => {
    const fallback = base[key];
    return [
      key,
      isMap(value) && isMap(fallback) ? withDefaults(value, fallback) : value === undefined ? fallback : value,
    ];
  });
  return Object.fromEntries(merged.filter(([key, value]) => value !== null || !(key in base)));
}

/** Spares the controller from asking the instance metadata service, which pods often cannot reach. */
function withRegion(values: Values, region: string): Values {
  const controller = values.controller as Values;
  const env = controller.env ?? [];
  if (!Array.isArray(env) || env.some((variable) => isMap(variable) && variable.name === "AWS_REGION")) return values;
  return {
    ...values,
    controller: { ...controller, env: [{ name: "AWS_REGION", value: region }, ...(env as unknown[])] },
  };
}
