//! How a request reaches the rack: TLS, limits, retries, paging and measurement.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use secrecy::{ExposeSecret, SecretString};

use super::error::{Fault, RackError, RackResult};
use super::gate::{Gate, Priority};
use crate::base::lease::{LAPSED, Lease};
use crate::config::credentials::Credentials;
use crate::telemetry::metrics::Metrics;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_MESSAGE_LENGTH: usize = 400;

/// Which failures are worth another try.
#[derive(Clone, Copy)]
pub enum Retry {
    Read,
    /// Only those that prove the write did not happen.
    Write,
    Never,
}

pub type SdkResult<T> = Result<oxide::ResponseValue<T>, oxide::Error<oxide::types::Error>>;

pub struct Transport {
    token: SecretString,
    gate: Arc<Gate>,
    metrics: Arc<Metrics>,
    pub(super) lease: Arc<Lease>,
}

impl Transport {
    pub fn new(credentials: &Credentials, gate: Arc<Gate>, metrics: Arc<Metrics>) -> Self {
        Self { token: credentials.token.clone(), gate, metrics, lease: Arc::default() }
    }

    pub async fn send<T, F: Future<Output = SdkResult<T>>>(
        &self,
        operation: &'static str,
        priority: Priority,
        retry: Retry,
        request: impl Fn() -> F,
    ) -> RackResult<T> {
        let delays =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_times(2).with_jitter();
        (|| self.send_once(operation, priority, retry, &request))
            .retry(delays)
            .when(|error| match retry {
                Retry::Read => error.fault.is_transient(),
                Retry::Write => error.fault.is_transient() && !error.fault.is_ambiguous(),
                Retry::Never => false,
            })
            .await
    }

    async fn send_once<T, F: Future<Output = SdkResult<T>>>(
        &self,
        operation: &'static str,
        priority: Priority,
        retry: Retry,
        request: &impl Fn() -> F,
    ) -> RackResult<T> {
        let pass = self.gate.enter(priority).await;
        if !matches!(retry, Retry::Read) && !self.lease.is_held() {
            return Err(RackError::new(Fault::Unavailable, format!("Oxide {operation}: {LAPSED}")));
        }
        let began = Instant::now();
        let result = Box::pin(request()).await.map(|reply| reply.into_inner());
        let result = result.map_err(|error| self.presentable(operation, RackError::from_sdk(error)));
        let seconds = began.elapsed().as_secs_f64();
        let outcome = result.as_ref().map_or_else(|error| error.fault.label(), |_| "ok");
        self.metrics.requests.with_label_values(&[operation, outcome]).inc();
        self.metrics.request_seconds.with_label_values(&[operation]).observe(seconds);
        tracing::trace!(operation, outcome, seconds, "Called Oxide");
        if result.as_ref().is_err_and(|error| error.fault.is_transient()) {
            pass.back_off();
        }
        result
    }

    /// Reads pages until Oxide sends no token. `page` gets the previous page's.
    pub async fn list<P, T, F: Future<Output = SdkResult<P>>>(
        &self,
        operation: &'static str,
        priority: Priority,
        page: impl Fn(Option<String>) -> F,
        open: fn(P) -> (Vec<T>, Option<String>),
    ) -> RackResult<Vec<T>> {
        let mut all = Vec::new();
        let mut token = None;
        loop {
            let (items, next) = open(self.send(operation, priority, Retry::Read, || page(token.clone())).await?);
            all.extend(items);
            if next.is_none() {
                return Ok(all);
            }
            if next == token {
                return Err(RackError::new(Fault::BadReply, format!("{operation}: the pages never end")));
            }
            token = next;
        }
    }

    /// A proxy may echo our headers, or answer at any length.
    fn presentable(&self, operation: &str, error: RackError) -> RackError {
        let token = self.token.expose_secret();
        let secret_part = token.strip_prefix("oxide-token-").filter(|part| part.len() >= 8).unwrap_or(token);
        let clean = |text: &str| -> String {
            let redacted = text.replace(secret_part, "[redacted]");
            redacted.chars().map(|c| if c.is_control() { ' ' } else { c }).take(MAX_MESSAGE_LENGTH).collect()
        };
        RackError {
            fault: error.fault,
            message: format!("Oxide {operation}: {}", clean(&error.message)),
            request_id: error.request_id.as_deref().map(clean),
        }
    }
}

/// The SDK's own constructors panic on ordinary input, so we bring the HTTP client.
pub fn connect(credentials: &Credentials, version: &str) -> RackResult<oxide::Client> {
    let mut bearer = HeaderValue::try_from(format!("Bearer {}", credentials.token.expose_secret()))
        .map_err(|_| RackError::new(Fault::Unauthorized, "the token cannot be sent in a header"))?;
    bearer.set_sensitive(true);
    let roots = reqwest::Certificate::from_pem_bundle(&credentials.ca_bundle).map_err(RackError::from_reqwest)?;
    let builder = || {
        reqwest::Client::builder()
            .default_headers(HeaderMap::from_iter([(AUTHORIZATION, bearer.clone())]))
            .user_agent(format!("oxide-cloud-controller-manager/{version}"))
            .redirect(reqwest::redirect::Policy::none())
            .http1_only()
            .timeout(REQUEST_TIMEOUT)
            .connect_timeout(CONNECT_TIMEOUT)
    };
    // The first way fails on a machine with no system roots, even for plain HTTP.
    let client = builder().tls_certs_merge(roots.clone()).build().or_else(|_| builder().tls_certs_only(roots).build());
    Ok(oxide::Client::new_with_client(&credentials.host, client.map_err(RackError::from_reqwest)?))
}
