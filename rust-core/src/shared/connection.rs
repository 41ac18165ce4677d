//! Follows the credentials as they appear and change, and checks that they work.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::state::Shared;
use super::token;
use crate::base::error::Error;
use crate::config::credentials::{Credentials, Sources};
use crate::rack::{Gate, HttpRack, RackError};
use crate::telemetry::metrics;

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
    pub fn open(shared: &Shared, sources: Sources) -> Self {
        let gate = Arc::new(Gate::new(shared.config.settings.max_concurrent_requests));
        let mut connection = Self { sources, gate, current: None, complaint: None };
        connection.reread(shared);
        connection
    }

    pub fn follow(self, shared: &Arc<Shared>) {
        metrics::set(&shared.metrics.credentials_healthy, 0);
        let connection = Arc::new(Mutex::new(self));
        shared.keep_running(move |shared| {
            let connection = connection.clone();
            async move {
                loop {
                    tokio::time::sleep(REREAD_PERIOD).await;
                    connection.lock().reread(&shared);
                }
            }
        });
        shared.keep_running(probe);
        shared.keep_running(token::follow_expiry);
    }

    fn reread(&mut self, shared: &Shared) {
        let complaint = self
            .sources
            .read()
            .map_err(|unusable| unusable.to_string())
            .and_then(|fresh| self.adopt(shared, fresh))
            .err();
        if let Some(cause) = complaint.as_ref().filter(|_| complaint != self.complaint) {
            if self.current.is_some() {
                tracing::warn!(cause, "The new Oxide credentials are unusable; keeping the earlier ones");
            } else {
                tracing::warn!(cause, "Waiting for Oxide credentials");
                shared.session.send_modify(|session| {
                    *session = Err(Error::blocked(format!("waiting for Oxide credentials: {cause}")))
                });
            }
        }
        self.complaint = complaint;
    }

    fn adopt(&mut self, shared: &Shared, fresh: Credentials) -> Result<(), String> {
        if self.current.as_ref() != Some(&fresh) {
            let rack = HttpRack::new(&fresh, &shared.config.version, self.gate.clone(), shared.metrics.clone());
            shared.connect(Arc::new(rack.map_err(|error| error.to_string())?.with_lease(shared.lease.clone())));
            tracing::info!(host = fresh.host, project = fresh.project, "Loaded Oxide credentials");
            self.current = Some(fresh);
        }
        Ok(())
    }
}

/// Standbys probe too, so that a bad token shows before it is needed.
async fn probe(shared: Arc<Shared>) {
    let mut sessions = shared.session.subscribe();
    let mut previous: Option<Result<(), RackError>> = None;
    loop {
        let session = sessions.borrow_and_update().clone();
        if let Ok(session) = session {
            let outcome = session.rack.project().await.map(drop);
            metrics::set(&shared.metrics.credentials_healthy, outcome.is_ok().into());
            match (&outcome, &previous) {
                (Ok(()), Some(Ok(()))) => {}
                (Ok(()), _) => tracing::info!("The Oxide project is readable"),
                (Err(error), Some(Err(earlier))) if error.repeats(earlier) => {}
                (Err(error), _) => tracing::warn!(%error, "Cannot read the Oxide project; will keep trying"),
            }
            previous = Some(outcome);
        }
        let period = shared.config.settings.resync_period.min(PROBE_PERIOD);
        let pause = if previous == Some(Ok(())) { period } else { period.min(PROBE_RETRY) };
        let _ = tokio::time::timeout(pause, sessions.changed()).await;
    }
}
