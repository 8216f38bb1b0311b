//! The settings that decisions read, apart from the solver's.

/// The feature gates that the solver does not read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Gates {
    pub node_repair: bool,
    pub static_capacity: bool,
}
