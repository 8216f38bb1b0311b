import { checkSpec } from "./crd-check";
import { PropError } from "./prop-error";
import type { NodePoolProps } from "./props";

/** Builds the `spec` of the NodePool whose props are at `path`. */
export function nodePoolSpec(props: NodePoolProps, className: string, path: string): object {
  const { nodeClass, tags, labels, annotations, limits, weight, disruption, requirements = [], ...node } = props;
  // The CRD's rule for this also looks at the stored object, so `checkSpec` leaves it out.
  if (disruption && !("consolidateAfter" in disruption)) {
    throw new PropError(`${path}.disruption.consolidateAfter`, "is required when disruption is set");
  }
  if ("nodeClassRef" in node) throw new PropError(`${path}.nodeClassRef`, "is unknown; use nodeClass");
  const spec = {
    template: {
      metadata: (labels ?? annotations) && { labels, annotations },
      spec: {
        ...node,
        requirements,
        nodeClassRef: { group: "karpenter.k8s.aws", kind: "EC2NodeClass", name: className },
      },
    },
    limits,
    weight,
    disruption,
  };
  checkSpec("NodePool", spec, (field) => path + field.replace(/^\.template\.(metadata|spec)/, ""));
  return spec;
}
