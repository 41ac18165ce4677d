//! Holds the simulator to Oxide's behaviour, through the real SDK over HTTP.

mod access;
mod applied_rules;
mod attachments;
mod faults;
mod floating_ips;
mod harness;
mod instances;
mod model;
mod protocol;
mod sagas;
mod sleds;
mod unwound;
mod vpcs;
