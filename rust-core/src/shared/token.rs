//! When the token expires, as far as Oxide tells.

use std::sync::Arc;
use std::time::Duration;

use super::state::Shared;
use crate::rack::{Fault, Rack};

/// A token's expiry is fixed, but its user's other tokens come and go.
const PERIOD: Duration = Duration::from_secs(60 * 60);
const RETRY: Duration = Duration::from_secs(5 * 60);

pub async fn follow_expiry(shared: Arc<Shared>) {
    let mut sessions = shared.session.subscribe();
    loop {
        shared.metrics.token_expiry.reset();
        let session = sessions.borrow_and_update().clone();
        match session {
            Ok(session) => tokio::select! {
                biased;
                _ = sessions.changed() => {}
                () = keep_reading(&shared, &*session.rack) => {}
            },
            Err(_) => drop(sessions.changed().await),
        }
    }
}

/// Oxide does not say which of a user's tokens is in use, so the earliest expiry is the one that misses nothing.
async fn keep_reading(shared: &Shared, rack: &dyn Rack) {
    let gauge = &shared.metrics.token_expiry;
    loop {
        let pause = match rack.access_tokens().await {
            Ok(tokens) => {
                match tokens.iter().filter_map(|token| token.time_expires).min() {
                    Some(expiry) => gauge.with_label_values::<&str>(&[]).set(expiry.timestamp()),
                    None => gauge.reset(),
                }
                PERIOD
            }
            // The last value stays, since it explains a token that has begun to be refused.
            Err(error) => {
                tracing::debug!(%error, "Cannot tell when the Oxide token expires");
                if matches!(error.fault, Fault::Forbidden | Fault::NotFound) { PERIOD } else { RETRY }
            }
        };
        tokio::time::sleep(pause).await;
    }
}
