//! Oxide's failures, sorted by what a caller can do about them.

use std::error::Error as _;
use std::fmt;

use reqwest::StatusCode;

use crate::base::error::{Error, ErrorKind};
use crate::cluster::events::Reason;

pub type RackResult<T> = Result<T, RackError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Fault {
    Unauthorized,
    Forbidden,
    /// The object is missing, or the token may not read it.
    NotFound,
    AlreadyExists,
    Invalid,
    NoCapacity,
    /// Oxide, or a proxy, turned the request away for now.
    Unavailable,
    Internal,
    /// No connection was made, so nothing was sent.
    Unreachable,
    Tls,
    /// The request was sent and no reply came.
    NoReply,
    BadReply,
    TooOld,
}

impl Fault {
    pub fn of_reply(status: u16, code: Option<&str>, message: &str) -> Self {
        match (status, code) {
            (400, None) if message.contains("does not support this API version") => Self::TooOld,
            (400, Some("ObjectAlreadyExists")) => Self::AlreadyExists,
            (400 | 409, _) => Self::Invalid,
            (401, _) => Self::Unauthorized,
            (403, _) => Self::Forbidden,
            // Any other 404 is about the URL, and says nothing about an object.
            (404, Some("ObjectNotFound")) => Self::NotFound,
            (429 | 503, _) => Self::Unavailable,
            (408 | 502 | 504, _) => Self::NoReply,
            (507, _) => Self::NoCapacity,
            (500, _) => Self::Internal,
            _ => Self::BadReply,
        }
    }

    pub fn label(self) -> &'static str {
        self.into()
    }

    /// Whether a write that failed this way may have happened, or may yet.
    pub fn is_ambiguous(self) -> bool {
        matches!(self, Self::NoReply | Self::BadReply | Self::Internal)
    }

    /// Whether this is a sign of a rack in trouble rather than of a bad request.
    pub fn is_transient(self) -> bool {
        self.is_ambiguous() || matches!(self, Self::Unavailable | Self::Unreachable)
    }

    fn remedy(self, message: &str, concerns_proxy: bool) -> Option<&'static str> {
        Some(match self {
            Self::Tls if message.contains("expired") || message.contains("not valid yet") => {
                "renew the silo's certificate, or correct this machine's clock"
            }
            Self::Tls if message.contains("corrupt message") => {
                "that port does not speak TLS: correct it, or write http:// in OXIDE_HOST"
            }
            Self::Tls if message.contains("not valid for name") => {
                "use the silo's DNS name, which its certificate is for"
            }
            Self::Tls if message.contains("CaUsedAsEndEntity") => {
                "the silo serves a CA certificate as its own: give it one that the CA has signed"
            }
            Self::Unauthorized => "the token is wrong, expired or revoked: replace it",
            Self::Forbidden => {
                "the token's role is too weak: addresses need limited_collaborator on the project, firewall rules and routes need collaborator"
            }
            Self::NoCapacity => "free an address or add a range to the pool",
            Self::Unreachable if concerns_proxy => {
                "check that proxy (HTTPS_PROXY, HTTP_PROXY or ALL_PROXY), or list the rack in NO_PROXY"
            }
            Self::Unreachable => "check OXIDE_HOST, DNS and the route to the rack",
            Self::Tls => "if the rack has a private CA, give its certificate in OXIDE_CA_FILE",
            Self::BadReply => "check that OXIDE_HOST is an Oxide silo, and any proxy in front of it",
            Self::TooOld => "the rack is too old: this controller needs rack release 20 or later",
            _ => return None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RackError {
    pub fault: Fault,
    pub message: String,
    pub request_id: Option<String>,
    pub is_of_read: bool,
    /// The connection that failed was one to a proxy, and not to the rack.
    pub concerns_proxy: bool,
}

impl RackError {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, message: message.into(), request_id: None, is_of_read: false, concerns_proxy: false }
    }

    pub(super) fn from_reply(status: StatusCode, body: &[u8]) -> Self {
        if !status.is_client_error() && !status.is_server_error() {
            return Self::new(Fault::BadReply, format!("unexpected status {status}"));
        }
        match serde_json::from_slice::<oxide::types::Error>(body) {
            Ok(body) => Self {
                is_of_read: false,
                concerns_proxy: false,
                fault: Fault::of_reply(status.as_u16(), body.error_code.as_deref(), &body.message),
                message: format!("{} {}", status.as_u16(), body.message),
                request_id: Some(body.request_id),
            },
            Err(_) => Self::unreadable(format!("status {status}")),
        }
    }

    pub(super) fn unreadable(cause: impl fmt::Display) -> Self {
        Self::new(Fault::BadReply, format!("the reply is not what the Oxide API sends ({cause})"))
    }

    pub(super) fn from_reqwest(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes = std::iter::successors(error.source(), |&cause| cause.source());
        let message = format!("{error}: {}", crate::base::text::join(causes, ": "));
        // rustls's error is buried in I/O errors that cannot be downcast, so its text is all we have.
        let is_tls = ["certificate", "corrupt message", "fatal alert"].iter().any(|sign| message.contains(sign));
        let fault = match (error.is_connect() || error.is_builder(), is_tls) {
            (true, true) => Fault::Tls,
            (true, false) => Fault::Unreachable,
            (false, _) => Fault::NoReply,
        };
        Self::new(fault, message)
    }

    pub(super) fn via(self, proxy: Option<&str>) -> Self {
        match proxy.filter(|_| self.fault == Fault::Unreachable) {
            Some(proxy) => Self {
                message: format!("cannot connect through the proxy {proxy}: {}", self.message),
                concerns_proxy: true,
                ..self
            },
            None => self,
        }
    }

    /// The Event reason. A failed read or a dead token says nothing about what was to be written.
    pub fn reason(&self, of_write: Reason) -> Reason {
        if self.is_of_read || self.fault == Fault::Unauthorized { Reason::OxideUnavailable } else { of_write }
    }

    /// Whether this is the same failure again, whatever its request ID.
    pub fn repeats(&self, earlier: &Self) -> bool {
        (self.fault, &self.message) == (earlier.fault, &earlier.message)
    }

    /// Keeps the first report of a lasting failure, so that what we say about it stays the same.
    pub fn or_earlier(self, earlier: Option<Self>) -> Self {
        earlier.filter(|earlier| self.repeats(earlier)).unwrap_or(self)
    }
}

impl fmt::Display for RackError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(id) = &self.request_id {
            write!(f, " (request {id})")?;
        }
        self.fault.remedy(&self.message, self.concerns_proxy).map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
    }
}

impl std::error::Error for RackError {}

impl From<RackError> for Error {
    fn from(error: RackError) -> Self {
        Self::new(ErrorKind::Oxide, error.to_string())
    }
}
