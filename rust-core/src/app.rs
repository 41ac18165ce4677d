//! The whole controller: the shared state, and that of each feature.

use std::sync::Arc;

use crate::balancer::{self, Balancer, NetworkProber, Prober};
use crate::config::Config;
use crate::firewall::{self, Firewall};
use crate::routes::Routes;
use crate::shared::Shared;

pub struct App {
    pub shared: Arc<Shared>,
    pub balancer: Arc<Balancer>,
    pub(crate) firewall: Arc<Firewall>,
    pub(crate) routes: Routes,
}

impl App {
    pub fn new(config: Config) -> Arc<Self> {
        Self::with_prober(config, Box::new(NetworkProber::default()))
    }

    pub fn with_prober(config: Config, prober: Box<dyn Prober>) -> Arc<Self> {
        let (balancer, (firewall, routes)) = (Arc::new(Balancer::new(prober)), Default::default());
        Arc::new(Self { shared: Shared::new(config), balancer, firewall, routes })
    }

    /// Starts the floating-IP loop. Only the leader does.
    pub fn start_load_balancers(&self) {
        let (balancer, firewall) = (self.balancer.clone(), self.firewall.clone());
        self.shared.keep_running(move |shared| balancer::run(shared, balancer.clone(), firewall.clone()));
        if self.shared.config.settings.firewall {
            let firewall = self.firewall.clone();
            self.shared.keep_running(move |shared| firewall::run(shared, firewall.clone()));
        }
    }
}
