//! The safe half of the C ABI: the runtime, handles, deadlines and cancellation.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use once_cell::sync::OnceCell;
use parking_lot::{Mutex, RwLock};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::{self, Runtime};
use tokio_util::sync::CancellationToken;

use super::requests;
use crate::app::App;
use crate::base::error::{Error, ErrorKind, Result};
use crate::config::{self, Options};
use crate::shared::Connection;
use crate::telemetry::logs;

/// A handle is a number, not a pointer, so using one after `close` is merely an error.
static OPEN: RwLock<BTreeMap<u64, Arc<Opened>>> = RwLock::new(BTreeMap::new());

struct Opened {
    app: Arc<App>,
    calls: Mutex<HashMap<u64, CancellationToken>>,
}

/// A failure to start, as under a limit on threads, is not kept: the next call tries again.
fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: OnceCell<Runtime> = OnceCell::new();
    let start = || {
        logs::install();
        // The work is mostly waiting, and a control-plane node's core count is no measure of it.
        runtime::Builder::new_multi_thread().worker_threads(2).thread_name("oxide-ccm").enable_all().build()
    };
    RUNTIME
        .get_or_try_init(start)
        .map_err(|error| Error::new(ErrorKind::Closed, format!("cannot start the core's threads: {error}")))
}

fn parse<T: DeserializeOwned>(input: &[u8]) -> Result<T> {
    serde_json::from_slice(input)
        .map_err(|error| Error::new(ErrorKind::BadRequest, format!("malformed request to the core: {error}")))
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the core is closed")
}

pub fn open(return_free_memory: fn(), input: &[u8]) -> Result<Value> {
    static LAST_HANDLE: AtomicU64 = AtomicU64::new(0);
    let _runtime = runtime()?.enter();
    let options: Options = parse(input)?;
    logs::set_verbosity(options.verbosity);
    let read_only = options.read_only;
    let (config, sources) = config::load(options)?;
    let (routes, serve_unclassed) = (config.settings.routes, config.settings.serve_unclassed);
    let app = App::new(config);
    let connection = Connection::open(&app.shared, sources);
    if !read_only {
        connection.follow(&app.shared);
        let balancer = app.balancer.clone();
        app.shared.spawn(async move { balancer.whenever_plans_pause(return_free_memory).await });
    }
    let handle = LAST_HANDLE.fetch_add(1, Ordering::Relaxed) + 1;
    OPEN.write().insert(handle, Arc::new(Opened { app, calls: Mutex::default() }));
    Ok(json!({ "handle": handle, "routes": routes, "serveUnclassed": serve_unclassed }))
}

pub fn close(handle: u64) {
    if let Some(opened) = OPEN.write().remove(&handle) {
        opened.app.shared.close();
    }
}

pub fn call(handle: u64, call: u64, timeout: Duration, input: &[u8]) -> Result<Value> {
    let opened = OPEN.read().get(&handle).cloned().ok_or_else(closed)?;
    let request = match requests::answer_now(&opened.app, parse(input)?) {
        Ok(value) => return Ok(value),
        Err(request) => request,
    };
    let runtime = runtime()?;
    let cancelled = CancellationToken::new();
    opened.calls.lock().insert(call, cancelled.clone());
    let app = opened.app.clone();
    // The work runs on the runtime's stacks. The caller's thread only waits.
    let task = runtime.spawn(async move {
        tokio::select! {
            biased;
            () = app.shared.closed() => Err(closed()),
            result = requests::answer(&app, request) => result,
            () = cancelled.cancelled() => Err(Error::new(ErrorKind::Cancelled, "the call was cancelled")),
            () = tokio::time::sleep(timeout) => Err(Error::new(ErrorKind::Deadline, format!("the core gave no answer within {timeout:?}"))),
        }
    });
    let result = futures::executor::block_on(task);
    opened.calls.lock().remove(&call);
    result.unwrap_or_else(|error| Err(error.try_into_panic().map_or_else(|_| closed(), Error::from_panic)))
}

pub fn cancel(handle: u64, call: u64) -> bool {
    let token = OPEN.read().get(&handle).and_then(|opened| opened.calls.lock().get(&call).cloned());
    token.map(|token| token.cancel()).is_some()
}
