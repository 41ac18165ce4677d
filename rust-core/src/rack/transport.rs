//! How a request reaches the rack: the gate, retries and measurement.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use futures::future::{Either, select};
use secrecy::{ExposeSecret, SecretString};

use super::connections::{Connections, Pool};
use super::error::{Fault, RackError, RackResult};
use super::gate::{Gate, Pass};
use super::latency::Latencies;
use super::request::Request;
use crate::base::lease::{LAPSED, Lease};
use crate::config::credentials::Credentials;
use crate::telemetry::metrics::Metrics;

const MAX_MESSAGE_LENGTH: usize = 400;

/// Makes a value of the body of a successful reply.
pub type Decode<T> = fn(&[u8]) -> RackResult<T>;

pub struct Transport {
    connections: Connections,
    pub(super) latencies: Latencies,
    token: SecretString,
    gate: Arc<Gate>,
    metrics: Arc<Metrics>,
    pub(super) lease: Arc<Lease>,
}

impl Transport {
    pub fn new(credentials: &Credentials, version: &str, gate: Arc<Gate>, metrics: Arc<Metrics>) -> RackResult<Self> {
        Ok(Self {
            connections: Connections::new(credentials, version)?,
            latencies: Latencies::default(),
            token: credentials.token.clone(),
            gate,
            metrics,
            lease: Arc::default(),
        })
    }

    pub fn reconnect(&self) {
        self.connections.retire(&self.connections.pool());
    }

    /// A write is tried again only after a failure that proves it did not happen.
    pub async fn send<T>(&self, request: &Request, decode: Decode<T>) -> RackResult<T> {
        let delays =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_times(2).with_jitter();
        let once = || async {
            if request.is_read() { self.read(request, decode).await } else { self.write(request, decode).await }
        };
        let is_worth_retrying = |RackError { fault, .. }: &RackError| {
            request.may_retry && fault.is_transient() && (request.is_read() || !fault.is_ambiguous())
        };
        once.retry(delays).when(is_worth_retrying).await
    }

    /// Every write leaves from here.
    async fn write<T>(&self, request: &Request, decode: Decode<T>) -> RackResult<T> {
        let pass = self.gate.enter(request.priority).await;
        if !self.lease.is_held() {
            return Err(RackError::new(Fault::Unavailable, format!("Oxide {}: {LAPSED}", request.operation)));
        }
        self.exchange(pass, &self.connections.pool(), request, decode).await
    }

    /// A dead connection and a slow rack look alike, so a late read is sent again and the first answer counts.
    async fn read<T>(&self, request: &Request, decode: Decode<T>) -> RackResult<T> {
        let pass = self.gate.enter(request.priority).await;
        let pool = self.connections.pool();
        let first = pin!(self.exchange(pass, &pool, request, decode));
        let second = pin!(async {
            let pass = self.gate.enter(request.priority).await;
            self.exchange(pass, &self.connections.pool(), request, decode).await
        });
        let late = pin!(tokio::time::sleep(self.latencies.patience(request.operation)));
        let first = match select(first, late).await {
            Either::Left((result, _)) => return result,
            Either::Right((_, first)) => first,
        };
        tracing::debug!(operation = request.operation, "Oxide is slow to reply; asking again on a new connection");
        self.connections.retire(&pool);
        match select(first, second).await {
            Either::Left((Err(error), second)) if error.fault.is_transient() => second.await,
            Either::Right((Err(error), first)) if error.fault.is_transient() => first.await,
            answered => answered.factor_first().0,
        }
    }

    async fn exchange<T>(&self, pass: Pass, pool: &Pool, request: &Request, decode: Decode<T>) -> RackResult<T> {
        let operation = request.operation;
        let began = Instant::now();
        let body = Box::pin(self.connections.exchange(pool, request)).await;
        let took = began.elapsed();
        let result = body.and_then(|body| decode(&body)).map_err(|error| self.presentable(request, error));
        let fault = result.as_ref().err().map(|error| error.fault);
        let (outcome, seconds) = (fault.map_or("ok", Fault::label), took.as_secs_f64());
        self.metrics.requests.with_label_values(&[operation, outcome]).inc();
        self.metrics.request_seconds.with_label_values(&[operation]).observe(seconds);
        tracing::trace!(operation, outcome, seconds, "Called Oxide");
        if fault == Some(Fault::NoReply) {
            self.connections.retire(pool);
        }
        if fault.is_some_and(Fault::is_transient) {
            pass.back_off();
        } else {
            self.latencies.record(operation, took);
        }
        result
    }

    /// A proxy may echo our headers, or answer at any length.
    fn presentable(&self, request: &Request, error: RackError) -> RackError {
        let token = self.token.expose_secret();
        let secret_part = token.strip_prefix("oxide-token-").filter(|part| part.len() >= 8).unwrap_or(token);
        let clean = |text: &str| -> String {
            let redacted = text.replace(secret_part, "[redacted]");
            redacted.chars().map(|c| if c.is_control() { ' ' } else { c }).take(MAX_MESSAGE_LENGTH).collect()
        };
        RackError {
            message: format!("Oxide {}: {}", request.operation, clean(&error.message)),
            request_id: error.request_id.as_deref().map(clean),
            is_of_read: request.is_read(),
            ..error
        }
    }
}
