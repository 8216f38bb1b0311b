//! The findings and the checks that `takeover check` and `doctor` share.

mod findings;
mod installation;
pub(crate) mod objects;
pub(crate) mod rights;

pub use findings::{Finding, Findings, Severity, Topic};
pub use installation::Installation;
