//! Everything an operator configures.

mod load;
pub mod credentials;
pub mod settings;
pub mod access;
mod yaml;

pub use load::{Config, Options, load};
pub use settings::Settings;
