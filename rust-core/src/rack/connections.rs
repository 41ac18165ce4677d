//! The pool of connections to the rack, and one exchange over it.
//!
//! The SDK's client reads a body of any size and its constructors panic on
//! ordinary input, so only its types and its API version are used.

use std::sync::Arc;
use std::time::Duration;

use oxide::ClientInfo;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Client, Response};
use secrecy::ExposeSecret;
use tokio::sync::watch;
use tower::util::MapFutureLayer;

use super::error::{Fault, RackError, RackResult};
use super::proxy;
use super::request::Request;
use crate::config::credentials::Credentials;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A full page of instances takes about 3 MiB.
const MAX_BODY_MIB: usize = 16;

tokio::task_local! {
    /// Whether this exchange is still waiting for its connection.
    static IS_CONNECTING: watch::Sender<bool>;
}

pub type Pool = Arc<Client>;

pub struct Connections {
    host: String,
    proxy: Option<String>,
    new_client: Box<dyn Fn() -> reqwest::Result<Client> + Send + Sync>,
    pool: Mutex<Pool>,
}

impl Connections {
    pub fn new(credentials: &Credentials, version: &str) -> RackResult<Self> {
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", credentials.token.expose_secret()))
            .map_err(|_| RackError::new(Fault::Unauthorized, "the token cannot be sent in a header"))?;
        bearer.set_sensitive(true);
        let headers = HeaderMap::from_iter([
            (AUTHORIZATION, bearer),
            (ACCEPT, HeaderValue::from_static("application/json")),
            (HeaderName::from_static("api-version"), HeaderValue::from_static(oxide::Client::api_version())),
        ]);
        let roots = Certificate::from_pem_bundle(&credentials.ca_bundle).map_err(RackError::from_reqwest)?;
        let user_agent = format!("oxide-cloud-controller-manager/{version}");
        let builder = move || {
            Client::builder()
                .default_headers(headers.clone())
                .user_agent(&user_agent)
                .redirect(reqwest::redirect::Policy::none())
                .http1_only()
                .connect_timeout(CONNECT_TIMEOUT)
                .connector_layer(MapFutureLayer::new(announced))
        };
        // The first way fails on a machine with no system roots, even for plain HTTP.
        let new_client = move || {
            let with_system_roots = builder().tls_certs_merge(roots.clone()).build();
            with_system_roots.or_else(|_| builder().tls_certs_only(roots.clone()).build())
        };
        Ok(Self {
            host: credentials.host.clone(),
            proxy: proxy::in_use_for(&credentials.host),
            pool: Mutex::new(Arc::new(new_client().map_err(RackError::from_reqwest)?)),
            new_client: Box::new(new_client),
        })
    }

    pub fn pool(&self) -> Pool {
        self.pool.lock().clone()
    }

    /// Stops using a pool in which a request got no reply: its other connections may lead to the same dead server.
    pub fn retire(&self, suspect: &Pool) {
        let mut pool = self.pool.lock();
        if Arc::ptr_eq(&pool, suspect) {
            match (self.new_client)() {
                Ok(client) => *pool = Arc::new(client),
                Err(error) => tracing::warn!(%error, "Cannot replace the connections to Oxide"),
            }
        }
    }

    /// The body of a successful reply.
    ///
    /// The request's timeout starts once it is connected: getting past a dead Nexus in DNS can take longer than that.
    pub async fn exchange(&self, pool: &Pool, request: &Request) -> RackResult<Vec<u8>> {
        let (announcer, mut is_connecting) = watch::channel(false);
        let silence = async {
            while tokio::time::timeout(request.timeout, is_connecting.changed()).await.is_ok() {
                let _ = is_connecting.wait_for(|is_connecting| !is_connecting).await;
            }
        };
        tokio::select! {
            biased;
            result = IS_CONNECTING.scope(announcer, self.send(pool, request)) => result,
            () = silence => Err(RackError::new(Fault::NoReply, "the request timed out")),
        }
    }

    async fn send(&self, pool: &Pool, request: &Request) -> RackResult<Vec<u8>> {
        let url = format!("{}/v1/{}", self.host, request.path);
        // A request may leave on a connection that fell idle, while the one that it began never comes about.
        let longest = CONNECT_TIMEOUT + request.timeout;
        let mut outgoing = pool.request(request.method.clone(), url).query(&request.query).timeout(longest);
        if let Some(body) = &request.body {
            outgoing = outgoing.json(body);
        }
        let reply = outgoing.send().await.map_err(|error| RackError::from_reqwest(error).via(self.proxy.as_deref()))?;
        let status = reply.status();
        let body = read_body(reply).await?;
        if status == request.success { Ok(body) } else { Err(RackError::from_reply(status, &body)) }
    }
}

/// Tells the exchange that asked for a connection when the attempt begins and ends.
fn announced<F: Future>(connecting: F) -> impl Future<Output = F::Output> {
    let is_connecting = IS_CONNECTING.try_with(Clone::clone).unwrap_or_default();
    is_connecting.send_replace(true);
    async move {
        let connection = connecting.await;
        is_connecting.send_replace(false);
        connection
    }
}

async fn read_body(mut reply: Response) -> RackResult<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await.map_err(RackError::from_reqwest)? {
        if body.len() + chunk.len() > MAX_BODY_MIB << 20 {
            return Err(RackError::new(Fault::BadReply, format!("the reply is over the limit of {MAX_BODY_MIB} MiB")));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
