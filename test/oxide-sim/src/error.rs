//! Oxide's error replies.

use std::fmt::Display;

pub type ApiResult<T> = Result<T, ApiError>;

/// An error as it appears on the wire, less the request ID.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{status} {}: {message}", code.as_deref().unwrap_or("(no code)"))]
pub struct ApiError {
    pub status: u16,
    pub code: Option<String>,
    pub message: String,
}

impl ApiError {
    /// What Oxide, or a proxy in front of it, typically sends with a status.
    pub fn from_status(status: u16) -> Self {
        let (code, message) = match status {
            400 => (Some("InvalidRequest"), None),
            401 => (Some("Unauthorized"), Some("credentials missing or invalid")),
            403 => (Some("Forbidden"), None),
            404 => (Some("ObjectNotFound"), None),
            409 => (Some("Conflict"), None),
            410 => (Some("Gone"), None),
            500 => (Some("Internal"), None),
            503 => (Some("ServiceNotAvailable"), None),
            507 => (Some("InsufficientCapacity"), Some("Insufficient capacity: No external IP addresses available")),
            _ => (None, None),
        };
        let reason = || http::StatusCode::from_u16(status).ok()?.canonical_reason();
        Self { status, code: code.map(String::from), message: message.or_else(reason).unwrap_or("Error").into() }
    }

    fn new(status: u16, code: Option<&str>, message: impl Display) -> Self {
        Self { status, code: code.map(String::from), message: message.to_string() }
    }

    /// A request that did not parse. Oxide finds these before it authenticates.
    pub(crate) fn malformed(message: impl Display) -> Self {
        Self::new(400, None, message)
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(400, Some("InvalidRequest"), message)
    }

    pub(crate) fn invalid_value(field: &str, why: impl Display) -> Self {
        Self::new(400, Some("InvalidValue"), format!("unsupported value for \"{field}\": {why}"))
    }

    pub(crate) fn already_exists(kind: &str, name: &str) -> Self {
        Self::new(400, Some("ObjectAlreadyExists"), format!("already exists: {kind} \"{name}\""))
    }

    pub(crate) fn not_found(what: impl Display) -> Self {
        Self::new(404, Some("ObjectNotFound"), format!("not found: {what}"))
    }

    pub(crate) fn conflict(message: impl Display) -> Self {
        Self::new(409, Some("Conflict"), message)
    }
}
