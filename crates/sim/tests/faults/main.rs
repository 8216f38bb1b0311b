//! The controller keeps its promises on bad days, and the checks notice one that does not.

mod exemptions;
mod planted_bugs;
mod planted_outages;
mod regressions;
mod seeds;
mod support;
mod workloads;
