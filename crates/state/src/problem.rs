//! What is wrong with an object, and where.

use std::fmt;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Problem {
    /// A path such as `spec.containers[0].name`. It grows at the front as the problem is handed up.
    pub(crate) field: String,
    pub(crate) cause: String,
}

pub(crate) type Result<T> = std::result::Result<T, Problem>;

impl Problem {
    pub(crate) fn new(field: impl Into<String>, cause: impl fmt::Display) -> Self {
        Self { field: field.into(), cause: cause.to_string() }
    }

    pub(crate) fn not_one_of(field: &str, written: &str, choices: &str) -> Self {
        Self::new(field, format_args!("{written:?} is not one of {choices}"))
    }

    pub(crate) fn within(self, parent: impl fmt::Display) -> Self {
        let dot = if self.field.is_empty() { "" } else { "." };
        Self { field: format!("{parent}{dot}{}", self.field), ..self }
    }

    /// Adds the file, line and object.
    pub(crate) fn in_document(self, document: &dovetail_manifest::Document<'_>) -> dovetail_manifest::Error {
        document.error(&self.field, self.cause)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colon = if self.field.is_empty() { "" } else { ": " };
        write!(f, "{}{colon}{}", self.field, self.cause)
    }
}

pub(crate) trait Within {
    /// Says which field an error arose in.
    fn within(self, parent: impl fmt::Display) -> Self;
}

impl<T> Within for Result<T> {
    fn within(self, parent: impl fmt::Display) -> Self {
        self.map_err(|problem| problem.within(parent))
    }
}

/// Converts each item of the list at `field`.
pub(crate) fn each<'a, T: 'a, U>(
    field: &str,
    items: impl IntoIterator<Item = &'a T>,
    mut convert: impl FnMut(&'a T) -> Result<U>,
) -> Result<Vec<U>> {
    items.into_iter().enumerate().map(|(index, item)| convert(item).within(format_args!("{field}[{index}]"))).collect()
}

/// Keeps an object's first problem, so that the rest of the object can still be read.
#[derive(Debug, Default)]
pub(crate) struct Faults(pub(crate) Option<Problem>);

impl Faults {
    /// The value, or its default once the problem has been noted.
    pub(crate) fn absorb<T: Default>(&mut self, result: Result<T>) -> T {
        result.unwrap_or_else(|problem| {
            self.0.get_or_insert(problem);
            T::default()
        })
    }

    pub(crate) fn text(&self) -> Option<String> {
        self.0.as_ref().map(Problem::to_string)
    }
}
