//! The planner. It is pure: view, inventory, settings and memory give the next
//! step for each address, what to read, and what to say. Any state that a crash
//! can leave is a valid input, because a plan never goes beyond one step.
//!
//! All four stages always run, and none changes what an earlier one has concluded.

mod assemble;
mod publish;
mod act;
mod place;
mod assign;
mod observe;
mod wants;
mod findings;

use super::model::Plan;
pub use observe::Input;
use wants::Wants;
#[cfg(test)]
pub use {observe::Health, observe::Whereabouts, publish::Outlook, publish::Row, publish::Rows};

pub fn plan(input: &Input) -> Plan {
    let wants = Wants::new(input.now, input.config.settings.resync_period);
    let facts = observe::observe(input, &wants);
    let ledger = assign::assign(&facts);
    let actions = act::act(&facts, &ledger);
    let (reports, writes) = publish::publish(&facts, &ledger, &actions);
    assemble::assemble(&facts, &ledger, actions, reports, writes)
}
