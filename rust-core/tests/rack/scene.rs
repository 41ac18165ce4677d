//! A simulated rack and a client for it.

use std::sync::Arc;

use oxide_ccm::config::credentials::Credentials;
use oxide_ccm::rack::{Gate, HttpRack};
use oxide_sim::{DEFAULT_TOKEN, InstanceSpec, Options, Rack, Server};

pub fn start(instances: usize, max_requests: usize) -> (Server, HttpRack) {
    let mut rack = Rack::new();
    for n in 0..instances {
        rack.add_instance(InstanceSpec::named(&format!("w{n}"))).unwrap();
    }
    let server = oxide_sim::start(rack, Options::default()).unwrap();
    let client = client(server.url(), max_requests);
    (server, client)
}

pub fn client(host: String, max_requests: usize) -> HttpRack {
    let (token, project) = (DEFAULT_TOKEN.into(), "demo".into());
    let gate = Arc::new(Gate::new(max_requests));
    HttpRack::new(&Credentials { host, token, project, ca_bundle: vec![] }, "test", gate, Arc::default()).unwrap()
}
