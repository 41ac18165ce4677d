//! What a planning pass concludes about a Service.

use crate::balancer::model::output::Verdict;
use crate::balancer::model::step::PlannedStep;
use crate::base::text;
use crate::cluster::events::Reason;

/// The reason and message of a Warning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

impl Problem {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: text::message(message.into()) }
    }
}

/// Why something cannot be decided now.
#[derive(Clone)]
pub enum Unresolved {
    /// A read is under way.
    Waiting,
    Problem(Problem),
}

impl Unresolved {
    pub fn problem(reason: Reason, message: String) -> Self {
        Self::Problem(Problem::new(reason, message))
    }

    /// A list is needed, which is under way unless there is this cause.
    pub fn unlisted(outage: Option<String>) -> Self {
        outage.map_or(Self::Waiting, |cause| Self::problem(Reason::OxideUnavailable, cause))
    }
}

/// The problems found with one Service.
#[derive(Default)]
pub struct Findings {
    pub warnings: Vec<Problem>,
    /// The first reason why it does not have what it asks for.
    pub unmet: Option<Problem>,
}

impl Findings {
    pub fn warn(&mut self, reason: Reason, message: String) {
        self.warnings.push(Problem::new(reason, message));
    }

    pub fn fail(&mut self, problem: Problem) {
        self.unmet.get_or_insert(problem.clone());
        self.warnings.push(problem);
    }

    pub fn add(&mut self, other: Self) {
        self.unmet = self.unmet.take().or(other.unmet);
        for warning in other.warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }

    /// A Service can do without the second family under `PreferDualStack`, whatever the cause.
    pub fn lack_address(&mut self, is_optional: bool, problem: Problem) {
        if is_optional { self.warn(Reason::IPFamilyUnavailable, problem.message) } else { self.fail(problem) }
    }
}

/// What a pass concludes for one Service.
pub struct Decision {
    pub verdict: Verdict,
    pub steps: Vec<PlannedStep>,
    pub warnings: Vec<Problem>,
}

impl Decision {
    pub fn new(verdict: Verdict) -> Self {
        Self { verdict, steps: Vec::new(), warnings: Vec::new() }
    }

    pub fn working() -> Self {
        Self::new(Verdict::Working)
    }

    pub fn blocked(problem: Problem) -> Self {
        Self { verdict: Verdict::Blocked(problem.message.clone()), steps: Vec::new(), warnings: vec![problem] }
    }

    pub fn with_steps(mut self, steps: impl IntoIterator<Item = PlannedStep>) -> Self {
        self.steps.extend(steps);
        self
    }
}
