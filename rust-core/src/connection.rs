//! Follows the credentials as they appear and change, and checks that they work.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::config::credentials::{Credentials, Sources};
use crate::controller::Controller;
use crate::error::Error;
use crate::metrics;
use crate::rack::{Gate, HttpRack, RackError};

const REREAD_PERIOD: Duration = Duration::from_secs(1);
const PROBE_PERIOD: Duration = Duration::from_secs(30);
const PROBE_RETRY: Duration = Duration::from_secs(5);

pub struct Connection {
    sources: Sources,
    /// Shared by old and new credentials, so that the limit holds across a rotation.
    gate: Arc<Gate>,
    current: Option<Credentials>,
    complaint: Option<String>,
}

impl Connection {
    /// Connects at once if the credentials are there. Nothing is sent yet.
    pub fn open(controller: &Controller, sources: Sources) -> Self {
        let gate = Arc::new(Gate::new(controller.config.settings.max_concurrent_requests));
        let mut connection = Self { sources, gate, current: None, complaint: None };
        connection.reread(controller);
        connection
    }

    pub fn follow(self, controller: &Arc<Controller>) {
        metrics::set(&controller.metrics.credentials_healthy, 0);
        let connection = Arc::new(Mutex::new(self));
        controller.keep_running(move |controller| {
            let connection = connection.clone();
            async move {
                loop {
                    tokio::time::sleep(REREAD_PERIOD).await;
                    connection.lock().reread(&controller);
                }
            }
        });
        controller.keep_running(probe);
    }

    fn reread(&mut self, controller: &Controller) {
        let complaint = self
            .sources
            .read()
            .map_err(|unusable| unusable.to_string())
            .and_then(|fresh| self.adopt(controller, fresh))
            .err();
        if let Some(cause) = complaint.as_ref().filter(|_| complaint != self.complaint) {
            if self.current.is_some() {
                tracing::warn!(cause, "The new Oxide credentials are unusable; keeping the earlier ones");
            } else {
                tracing::warn!(cause, "Waiting for Oxide credentials");
                controller
                    .site
                    .send_modify(|site| *site = Err(Error::blocked(format!("waiting for Oxide credentials: {cause}"))));
            }
        }
        self.complaint = complaint;
    }

    fn adopt(&mut self, controller: &Controller, fresh: Credentials) -> Result<(), String> {
        if self.current.as_ref() != Some(&fresh) {
            let rack = HttpRack::new(&fresh, &controller.config.version, self.gate.clone(), controller.metrics.clone());
            controller.connect(Arc::new(rack.map_err(|error| error.to_string())?));
            tracing::info!(host = fresh.host, project = fresh.project, "Loaded Oxide credentials");
            self.current = Some(fresh);
        }
        Ok(())
    }
}

/// Standbys probe too, so that a bad token shows before it is needed.
async fn probe(controller: Arc<Controller>) {
    let mut sites = controller.site.subscribe();
    let mut previous: Option<Result<(), RackError>> = None;
    loop {
        let site = sites.borrow_and_update().clone();
        if let Ok(site) = site {
            let outcome = site.rack.project().await.map(drop);
            metrics::set(&controller.metrics.credentials_healthy, outcome.is_ok().into());
            match (&outcome, &previous) {
                (Ok(()), Some(Ok(()))) => {}
                (Ok(()), _) => tracing::info!("The Oxide project is readable"),
                (Err(error), Some(Err(earlier))) if error.repeats(earlier) => {}
                (Err(error), _) => tracing::warn!(%error, "Cannot read the Oxide project; will keep trying"),
            }
            previous = Some(outcome);
        }
        let period = controller.config.settings.resync_period.min(PROBE_PERIOD);
        let pause = if previous == Some(Ok(())) { period } else { period.min(PROBE_RETRY) };
        let _ = tokio::time::timeout(pause, sites.changed()).await;
    }
}
