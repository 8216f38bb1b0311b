//! What there is to say about a class's user data, and where.

use std::fmt;

pub(crate) const USER_DATA: &str = "spec.userData";

/// A place in the text of `spec.userData`. Both count from 1, and a column is a character.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub line: usize,
    pub column: usize,
}

/// A remark on one field of a class. Its `Display` names the field and the place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Such as `spec.userData`.
    pub field: &'static str,
    pub place: Option<Place>,
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place {
            Some(Place { line, column }) => write!(f, "{}, line {line}, column {column}: {}", self.field, self.message),
            None => write!(f, "{}: {}", self.field, self.message),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    /// Each of these fails the class's validation.
    pub errors: Vec<Finding>,
    /// These belong in the class's status, and stop nothing.
    pub notes: Vec<Finding>,
}

impl Findings {
    pub(crate) fn error(&mut self, field: &'static str, place: Option<Place>, message: impl Into<String>) {
        self.errors.push(Finding { field, place, message: message.into() });
    }

    pub(crate) fn note(&mut self, field: &'static str, place: Option<Place>, message: impl Into<String>) {
        self.notes.push(Finding { field, place, message: message.into() });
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
