//! Small things that every other folder uses.

pub mod lease;
pub mod mark;
pub mod naming;
pub mod selector;
pub mod labels;
pub mod net;
pub mod text;
pub mod recent;
pub mod clock;
pub mod error;
