//! The Oxide client against the simulator, over HTTP.

mod last_look;
mod reads;
mod sagas;
mod scene;
