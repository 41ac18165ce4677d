use std::fmt::Debug;
use std::sync::MutexGuard;
use std::time::Duration;

use http::{HeaderMap, Method, header};
use oxide::types::{self, FloatingIp, FloatingIpAttach, FloatingIpParentKind, Instance};
use oxide::{Client, ClientFloatingIpsExt, ClientInfo, ClientInstancesExt, ResponseValue};
use oxide_sim::{Attachment, DEFAULT_TOKEN, Failure, FloatingIpSpec, InstanceSpec, Options, Rack, Server, Sim};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use uuid::Uuid;

pub type Reply<T> = Result<ResponseValue<T>, oxide::Error<types::Error>>;

pub const INVALID: &str = "400 InvalidRequest";
pub const MALFORMED: &str = "400 (no code)";
pub const FORBIDDEN: &str = "403 Forbidden: Forbidden";
pub const INTERNAL: &str = "500 Internal: Internal Server Error";
pub const UNAVAILABLE: &str = "503 ServiceNotAvailable: Service Unavailable";

/// Longer than any test. A test ends such a wait by shortening it.
pub const FOREVER: Duration = Duration::from_secs(3600);

pub struct Harness {
    server: Server,
    pub client: Client,
}

fn client(server: &Server, token: &str) -> Client {
    let bearer = format!("Bearer {token}").parse().unwrap();
    let headers = HeaderMap::from_iter([(header::AUTHORIZATION, bearer)]);
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).default_headers(headers);
    Client::new_with_client(&server.url(), http.build().unwrap())
}

impl Harness {
    /// The default world, with the instances `w1` and `w2` and the detached floating IP `web`.
    pub fn new() -> Self {
        let server = oxide_sim::start(Rack::new(), Options::default()).unwrap();
        let harness = Self { client: client(&server, DEFAULT_TOKEN), server };
        harness.add_instance("w1");
        harness.add_instance("w2");
        harness.add_floating_ip("web");
        harness
    }

    pub fn sim(&self) -> &Sim {
        self.server.sim()
    }

    pub fn rack(&self) -> MutexGuard<'_, Rack> {
        self.sim().rack()
    }

    pub fn use_token(&mut self, token: &str) {
        self.client = client(&self.server, token);
    }

    pub fn add_instance(&self, name: &str) -> Uuid {
        self.rack().add_instance(InstanceSpec::named(name)).unwrap().id
    }

    pub fn add_floating_ip(&self, name: &str) -> Uuid {
        self.rack().add_floating_ip(FloatingIpSpec::named(name)).unwrap().id
    }

    pub fn holder(&self, floating_ip: &str) -> Option<String> {
        self.rack().floating_ip(floating_ip).unwrap().holder
    }

    pub fn attachment(&self, floating_ip: &str) -> Attachment {
        self.rack().floating_ip(floating_ip).unwrap().attachment
    }

    pub fn failure(&self, instance: &str) -> Option<Failure> {
        self.rack().instance(instance).unwrap().failure
    }

    pub async fn view(&self, instance: &str) -> Instance {
        self.client.instance_view().project("demo").instance(instance).send().await.unwrap().into_inner()
    }

    pub async fn stop(&self, instance: &str) -> Reply<Instance> {
        self.client.instance_stop().project("demo").instance(instance).send().await
    }

    pub async fn start(&self, instance: &str) -> Reply<Instance> {
        self.client.instance_start().project("demo").instance(instance).send().await
    }

    pub async fn create(&self, name: &str, allocator: Value) -> Reply<FloatingIp> {
        let body: types::FloatingIpCreate =
            typed(json!({"name": name, "description": "", "address_allocator": allocator}));
        self.client.floating_ip_create().project("demo").body(body).send().await
    }

    pub async fn attach(&self, floating_ip: &str, instance: &str) -> Reply<FloatingIp> {
        let body = FloatingIpAttach { kind: FloatingIpParentKind::Instance, parent: instance.parse().unwrap() };
        let request = self.client.floating_ip_attach().project("demo").floating_ip(floating_ip);
        request.body(body).send().await
    }

    pub async fn detach(&self, floating_ip: &str) -> Reply<FloatingIp> {
        self.client.floating_ip_detach().project("demo").floating_ip(floating_ip).send().await
    }

    pub async fn delete(&self, floating_ip: &str) -> Reply<()> {
        self.client.floating_ip_delete().project("demo").floating_ip(floating_ip).send().await
    }

    /// For requests that the SDK refuses to build.
    pub fn raw(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.client.client().request(method, format!("{}{path}", self.server.url()))
    }

    pub async fn get(&self, path: &str) -> String {
        summary(self.raw(Method::GET, path)).await
    }
}

pub fn typed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn describe(status: u16, error: &types::Error) -> String {
    format!("{status} {}: {}", error.error_code.as_deref().unwrap_or("(no code)"), error.message)
}

/// A success's status, or an error in the form `status code: message`.
pub async fn summary(request: reqwest::RequestBuilder) -> String {
    let response = request.send().await.unwrap();
    let status = response.status();
    if status.is_success() {
        return status.as_u16().to_string();
    }
    describe(status.as_u16(), &response.json().await.unwrap())
}

/// An error in the form `status code: message`.
#[track_caller]
pub fn refusal<T: Debug>(reply: Reply<T>) -> String {
    match reply {
        Err(oxide::Error::ErrorResponse(error)) => describe(error.status().as_u16(), &error),
        other => panic!("expected an Oxide error, got {other:?}"),
    }
}

pub fn invalid(message: &str) -> String {
    format!("{INVALID}: {message}")
}

pub fn not_found(what: &str) -> String {
    format!("404 ObjectNotFound: not found: {what}")
}

#[track_caller]
pub fn assert_starts(text: String, start: &str) {
    assert!(text.starts_with(start), "{text:?} does not start with {start:?}");
}

/// Sends a request that must get no reply, and disconnects once the condition holds.
pub async fn give_up<T: Debug>(request: impl Future<Output = T>, condition: impl Fn() -> bool) {
    tokio::select! {
        reply = request => panic!("the call was not held: {reply:?}"),
        () = eventually(condition) => {}
    }
}

pub async fn eventually(condition: impl Fn() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), poll).await.expect("the condition never held");
}
