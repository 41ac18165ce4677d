//! The Oxide client against the simulator, over HTTP.

mod reads;
mod sagas;
mod scene;
