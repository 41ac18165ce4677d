//! What we know of Oxide, and how it is kept fresh.

mod last_look;
mod session;
pub mod custody;
mod standing;
mod store;
mod clusters;
mod namesakes;
mod addresses;
mod address_api;
mod refresh;
mod table;
mod objects;

pub use address_api::AddressApi;
pub use clusters::{Clusters, Hold, Origin};
pub use objects::{Address, Allocator, AntiAffinityGroup, Attachment, Instance, InstanceState, Nic, Pool, Progress};
pub use refresh::Pace;
pub use session::{InstancesByIp, Session, Subnets};
pub use store::Inventory;
pub use table::Table;
