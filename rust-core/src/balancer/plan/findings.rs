//! What is wrong, as the stages tell each other.

use crate::base::net::Family;
use crate::base::text;
use crate::cluster::ServiceRecord;
use crate::cluster::events::Event;
pub use crate::cluster::events::Reason;
use crate::config::Risk;

/// The reason and message of a Warning.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

impl Problem {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: text::message(message.into()) }
    }

    pub fn after(&self, prefix: Option<String>) -> Self {
        Self::new(self.reason, prefix.unwrap_or_default() + &self.message)
    }

    pub fn about(self, service: &ServiceRecord) -> Event {
        Event::new(service.reference(), self.reason, self.message)
    }
}

/// Why something cannot be decided now.
#[derive(Clone, derive_more::From, strum::EnumTryAs)]
pub enum Unresolved {
    /// A read or a write is under way.
    Waiting,
    Problem(Problem),
}

impl Unresolved {
    pub fn problem(reason: Reason, message: String) -> Self {
        Self::Problem(Problem::new(reason, message))
    }

    /// Without a cause, the answer is still to come.
    pub fn blocked_by(reason: Reason, cause: Option<String>) -> Self {
        cause.map_or(Self::Waiting, |cause| Self::problem(reason, cause))
    }
}

/// The problems that a stage has found.
#[derive(Default)]
pub struct Findings {
    pub warnings: Vec<Problem>,
    /// Why something that is asked for is not there: the address of one family, or else anything.
    pub unmet: Vec<(Option<Family>, Problem)>,
}

impl Findings {
    pub fn warn(&mut self, reason: Reason, message: String) {
        self.warnings.push(Problem::new(reason, message));
    }
}

/// The last of a Warning's remedies.
pub fn or_accept(risk: Risk) -> String {
    format!("or add {risk} to loadBalancers.acceptedRisks")
}
