//! What do we say? Statuses, Warnings and firewall rules. It judges no node, and has one way for when Oxide can be read and when not.

mod stage;
mod companions;
mod inventory;
mod firewall;
mod timing;
mod troubles;
mod served;
mod warnings;
mod claim;
mod rows;
mod status;

pub use stage::{Writes, publish};
#[cfg(test)]
pub use status::{Outlook, Row, Rows};
