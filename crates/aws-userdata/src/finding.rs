//! Errors and notes about a class's user data, with their positions.

use std::fmt;

pub(crate) const USER_DATA: &str = "spec.userData";

/// A place in the text of `spec.userData`. Both count from 1, and a column is a character.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// A remark on one field of a class. Its `Display` names the field and the place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Such as `spec.userData`.
    pub field: &'static str,
    pub position: Option<Position>,
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Some(Position { line, column }) => {
                write!(f, "{}, line {line}, column {column}: {}", self.field, self.message)
            }
            None => write!(f, "{}: {}", self.field, self.message),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    /// Each of these fails the class's validation.
    pub errors: Vec<Finding>,
    /// Notes are shown in the class's status, and do not block launches.
    pub notes: Vec<Finding>,
}

impl Findings {
    pub(crate) fn error(&mut self, field: &'static str, position: Option<Position>, message: impl Into<String>) {
        self.errors.push(Finding { field, position, message: message.into() });
    }

    pub(crate) fn note(&mut self, field: &'static str, position: Option<Position>, message: impl Into<String>) {
        self.notes.push(Finding { field, position, message: message.into() });
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The class is at fault.
    #[error("{0}")]
    Class(Finding),
    /// The cluster's details or a claim's labels or taints are at fault.
    #[error("{0}")]
    Input(String),
    #[error("AL2023 needs the cluster's service CIDR, which is not known")]
    NoServiceCidr,
    #[error("the merged user data is {bytes} bytes, over EC2's limit of {}", crate::MAX_BYTES)]
    TooLarge { bytes: usize },
}
