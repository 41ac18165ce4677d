//! The invariants, judged from the truth and not from anything that the controller believes.

mod allowances;
mod deadlines;
mod rest;
mod truth;
mod writes;

pub use allowances::Allowances;
pub use deadlines::{Waits, check_deadlines, deadline};
pub use rest::{at_rest, has_orphan_to_release};
pub use writes::{before_publish, before_write};
