//! The control API's commands for either kind of address.

use serde::Deserialize;

use super::call::Reply;
use super::control::{ok, reply};
use crate::{AddressSpec, Addresses, PoolSpec};

/// Each calls the method of the same name on [`Addresses`].
#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum AddressCommand {
    Add(AddressSpec),
    Get(String),
    List,
    Attach { address: String, instance: String },
    Detach(String),
    LeaveAttaching { address: String, instance: String },
    LeaveDetaching(String),
    Delete(String),
    ForceHolder { address: String, instance: Option<String> },
    ForceDelete(String),
    Update { address: String, name: Option<String>, description: Option<String> },

    AddPool(PoolSpec),
    RemovePool(String),
    SetPoolDefault { pool: String, default: bool },
    SetPoolRanges { pool: String, ranges: Vec<String> },
}

impl AddressCommand {
    pub fn run(self, mut addresses: Addresses) -> Reply {
        use AddressCommand::*;
        match self {
            Add(spec) => reply(addresses.add(spec)),
            Get(path) => reply(addresses.get(&path)),
            List => ok(addresses.list()),
            Attach { address, instance } => reply(addresses.attach(&address, &instance)),
            Detach(path) => reply(addresses.detach(&path)),
            LeaveAttaching { address, instance } => reply(addresses.leave_attaching(&address, &instance)),
            LeaveDetaching(path) => reply(addresses.leave_detaching(&path)),
            Delete(path) => reply(addresses.delete(&path)),
            ForceHolder { address, instance } => reply(addresses.force_holder(&address, instance.as_deref())),
            ForceDelete(path) => reply(addresses.force_delete(&path)),
            Update { address, name, description } => {
                reply(addresses.update(&address, name.as_deref(), description.as_deref()))
            }

            AddPool(spec) => reply(addresses.add_pool(spec)),
            RemovePool(path) => reply(addresses.remove_pool(&path)),
            SetPoolDefault { pool, default } => reply(addresses.set_pool_default(&pool, default)),
            SetPoolRanges { pool, ranges } => reply(addresses.set_pool_ranges(&pool, &ranges)),
        }
    }
}
