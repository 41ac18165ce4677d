//! The error that crosses the boundary.

use std::any::Any;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ErrorKind {
    /// The caller broke the protocol.
    BadRequest,
    /// The settings or the environment are wrong.
    Config,
    Cancelled,
    Deadline,
    Panic,
    Closed,
    /// Oxide refused, or could not be asked.
    Oxide,
    /// The answer depends on something that a person has to change.
    Blocked,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn blocked(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Blocked, message)
    }

    pub fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Self::new(ErrorKind::Panic, format!("the core panicked: {text}"))
    }
}
