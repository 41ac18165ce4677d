//! Holds the simulator to Oxide's behaviour, through the real SDK over HTTP.

mod access;
mod attachments;
mod faults;
mod floating_ips;
mod harness;
mod instances;
mod model;
mod protocol;
mod vpcs;
