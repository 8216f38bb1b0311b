export { DovetailAddOn } from "./add-on";
export { Dovetail } from "./dovetail";
export type * from "./props";
