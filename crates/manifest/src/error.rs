//! Errors that name a file, a line, an object and a field.

use std::fmt;
use std::sync::Arc;

/// A place in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub file: Arc<str>,
    /// Counted from 1; 0 stands for the file as a whole.
    pub line: usize,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(f, "{}", self.file),
            line => write!(f, "{}:{line}", self.file),
        }
    }
}

/// What is wrong with a file or with an object in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub source: Source,
    /// The object, such as `Deployment shop/cart`. It is empty for an error in the file itself.
    pub object: String,
    /// The field, such as `spec.containers[0].name`. It is empty if no single field is at fault.
    pub field: String,
    pub cause: String,
}

impl Error {
    pub(crate) fn new(source: Source, cause: impl fmt::Display) -> Self {
        Self { source, object: String::new(), field: String::new(), cause: cause.to_string() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.source)?;
        let parts = [&self.object, &self.field, &self.cause];
        parts.iter().filter(|part| !part.is_empty()).try_for_each(|part| write!(f, ": {part}"))
    }
}

impl std::error::Error for Error {}
