//! Whose is each address? It decides what every owner keeps, lacks and gives up, and never asks how a node is.

mod stage;
mod strays;
mod selection;
mod allocation;
mod borrowing;
mod division;
mod groups;
mod mode;
mod inheritance;
mod access;
mod claims;
mod owner;
mod frontend;
mod requested;
mod members;
mod held;

pub use access::{Access, Quotas};
pub use frontend::{Frontend, Missing};
pub use held::{Held, Ownership};
pub use owner::Owner;
pub use stage::{Ledger, assign};
pub use strays::Stray;
