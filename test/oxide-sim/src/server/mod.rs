//! A rack behind HTTP: the Oxide API on one listener, and control on another.

mod address_commands;
mod call;
mod control;
mod endpoints;
mod faults;
mod operation;
mod pace;
mod routing;
mod sim;
mod subject;
mod traffic;

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use dropshot::{BuildError, ConfigDropshot, ConfigTls, HandlerTaskMode, HttpServer, ServerBuilder, VersionPolicy};

use crate::Rack;
pub use faults::{Fault, FaultId, Scope};
pub use operation::Operation;
pub use sim::Sim;
pub use traffic::{Counters, Outstanding, Tally, Write};

const MAX_API_BODY: usize = 1 << 20;
const MAX_CONTROL_BODY: usize = 64 << 20;

pub struct Options {
    pub listen: SocketAddr,
    pub control_listen: SocketAddr,
    /// For the Oxide API. Control is always plain HTTP.
    pub tls: Option<ConfigTls>,
}

impl Default for Options {
    /// Plain HTTP on free loopback ports.
    fn default() -> Self {
        let free_port = (Ipv4Addr::LOCALHOST, 0).into();
        Self { listen: free_port, control_listen: free_port, tls: None }
    }
}

/// A running simulator. Dropping it closes both listeners.
pub struct Server {
    api: HttpServer<Sim>,
    control: HttpServer<Sim>,
}

/// Serves a rack. Must be called within a tokio runtime.
pub fn start(rack: Rack, options: Options) -> Result<Server, BuildError> {
    let sim = Sim::new(rack);
    let serve = |api, bind_address, default_request_body_max_bytes| {
        let log = slog::Logger::root(slog::Discard, slog::o!());
        ServerBuilder::new(api, sim.clone(), log).config(ConfigDropshot {
            bind_address,
            default_request_body_max_bytes,
            // As on a rack, a write outlives the client that gave up on it.
            default_handler_task_mode: HandlerTaskMode::Detached,
            ..ConfigDropshot::default()
        })
    };
    Ok(Server {
        api: serve(endpoints::describe(), options.listen, MAX_API_BODY)
            .version_policy(VersionPolicy::Dynamic(Box::new(sim.clone())))
            .tls(options.tls)
            .start()?,
        control: serve(control::describe(), options.control_listen, MAX_CONTROL_BODY).start()?,
    })
}

impl Server {
    pub fn address(&self) -> SocketAddr {
        self.api.local_addr()
    }

    /// The value for `OXIDE_HOST`.
    pub fn url(&self) -> String {
        let scheme = if self.api.using_tls() { "https" } else { "http" };
        format!("{scheme}://{}", self.address())
    }

    pub fn control_url(&self) -> String {
        format!("http://{}", self.control.local_addr())
    }

    pub fn sim(&self) -> &Sim {
        self.api.app_private()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A held call would keep its connection, and so the server, alive.
        self.sim().clear_faults();
        self.sim().set_saga_time(Duration::ZERO);
        self.sim().set_hang_time(Duration::ZERO);
    }
}
