//! Why a part of a class could not be resolved.

use crate::api::Error;

/// The reason of a condition whose lookup IAM denied.
pub(crate) const UNAUTHORIZED: &str = "Unauthorized";
/// Who is said to have been denied.
pub(crate) const CONTROLLER: &str = "the controller's role";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Fault {
    /// The fault may be transient, so nothing is concluded from it.
    Passing(String),
    /// AWS refuses until the user acts. What was found before stays in the status.
    Refused { reason: &'static str, message: String },
    /// AWS answered, and has no such thing.
    Absent { reason: &'static str, message: String },
}

impl Fault {
    pub(crate) fn message(&self) -> &str {
        match self {
            Self::Passing(message) | Self::Refused { message, .. } | Self::Absent { message, .. } => message,
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let of_bad_request = ["Invalid", "Validation", "Missing", "FilterLimit", "TagLimit", "ResourceNotFound"];
        if error.is_denied() {
            Self::Refused { reason: UNAUTHORIZED, message: explain(&error) }
        } else if !error.may_have_acted && of_bad_request.iter().any(|start| error.code.starts_with(start)) {
            Self::Refused { reason: "RequestRefused", message: explain(&error) }
        } else {
            Self::Passing(explain(&error))
        }
    }
}

/// EC2's encoded reason for a denial is long, and differs with every call.
pub(crate) fn without_encoded_reason(message: &str) -> &str {
    message.split("Encoded authorization failure").next().unwrap_or_default().trim()
}

/// For a condition or an event.
pub(crate) fn explain(error: &Error) -> String {
    let Error { action, code, message, .. } = error;
    let message = without_encoded_reason(message);
    match error.is_denied() {
        true => format!("{CONTROLLER} may not call {action}: {message}"),
        false => format!("{action} failed: {code}: {message}"),
    }
}

/// Takes "not found" for an answer.
pub(crate) fn optional<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

impl From<Error> for dovetail_cloud::Error {
    fn from(error: Error) -> Self {
        Self::Unavailable(explain(&error))
    }
}

impl From<dovetail_aws_catalog::ExpressionError> for Fault {
    fn from(error: dovetail_aws_catalog::ExpressionError) -> Self {
        Self::Refused { reason: error.reason, message: error.to_string() }
    }
}
