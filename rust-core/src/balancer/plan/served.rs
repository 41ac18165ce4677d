//! The Served condition.

use std::fmt::Display;

use super::findings::Problem;
use super::nodes::NodeState;
use super::placement::describe;
use crate::balancer::model::node_problem::NodeProblem;
use crate::base::text;
use crate::cluster::{Condition, SERVED, Status, annotations};

pub const SERVED_BY: &str = "Served by node ";

/// Follows the holders in the message.
pub fn pause_note() -> String {
    format!(", and paused: nothing moves until {} is removed", annotations::PAUSED)
}

/// How the message of a served Service begins.
pub fn served_by(holders: impl IntoIterator<Item = impl Display>, is_paused: bool) -> String {
    let note = if is_paused { pause_note() } else { String::new() };
    format!("{SERVED_BY}{}{note}", text::join(holders, " and node "))
}

pub fn with_condition(mut status: Status, is_served: bool, reason: &str, message: String) -> Status {
    status.conditions.retain(|condition| condition.kind != SERVED);
    status.conditions.push(Condition {
        kind: SERVED.to_owned(),
        status: if is_served { "True" } else { "False" }.to_owned(),
        reason: reason.to_owned(),
        message: text::message(message),
    });
    status
}

pub fn served(status: Status, message: String) -> Status {
    with_condition(status, true, "Attached", message)
}

pub fn unserved(status: Status, problem: &Problem) -> Status {
    with_condition(status, false, problem.reason.into(), problem.message.clone())
}

pub fn holder_problem(node: NodeState, problem: NodeProblem, then: Problem) -> Problem {
    Problem::new(then.reason, describe(node, problem) + &then.message)
}
