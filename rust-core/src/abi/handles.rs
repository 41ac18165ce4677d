//! The safe half of the C ABI: the runtime, handles, deadlines and cancellation.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::FutureExt;
use once_cell::sync::OnceCell;
use parking_lot::{Condvar, Mutex, RwLock};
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

/// Of all handles, by call. One thread waits here for every caller, since Go never ends a thread that it has made.
static REPLIES: Mutex<VecDeque<(u64, Result<Value>)>> = Mutex::new(VecDeque::new());
static NEW_REPLY: Condvar = Condvar::new();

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

pub fn open(input: &[u8]) -> Result<Value> {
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

/// `None` if the answer must be waited for. `next_reply` then gives it, exactly once.
pub fn call(handle: u64, call: u64, timeout: Duration, input: &[u8]) -> Result<Option<Value>> {
    let opened = OPEN.read().get(&handle).cloned().ok_or_else(closed)?;
    let request = match requests::answer_now(&opened.app, parse(input)?) {
        Ok(value) => return Ok(Some(value)),
        Err(request) => request,
    };
    let runtime = runtime()?;
    let cancelled = CancellationToken::new();
    opened.calls.lock().insert(call, cancelled.clone());
    let app = opened.app.clone();
    let work = AssertUnwindSafe(async move {
        tokio::select! {
            biased;
            () = app.shared.closed() => Err(closed()),
            result = requests::answer(&app, request) => result,
            () = cancelled.cancelled() => Err(Error::new(ErrorKind::Cancelled, "the call was cancelled")),
            () = tokio::time::sleep(timeout) => Err(Error::new(ErrorKind::Deadline, format!("the core gave no answer within {timeout:?}"))),
        }
    });
    runtime.spawn(work.catch_unwind().map(move |result| {
        opened.calls.lock().remove(&call);
        let result = result.unwrap_or_else(|payload| Err(Error::from_panic(payload)));
        REPLIES.lock().push_back((call, result));
        NEW_REPLY.notify_one();
    }));
    Ok(None)
}

/// Blocks until some call has ended, and gives its number.
pub fn next_reply() -> (u64, Result<Value>) {
    let mut replies = REPLIES.lock();
    loop {
        match replies.pop_front() {
            Some(reply) => return reply,
            None => NEW_REPLY.wait(&mut replies),
        }
    }
}

pub fn cancel(handle: u64, call: u64) {
    if let Some(token) = OPEN.read().get(&handle).and_then(|opened| opened.calls.lock().get(&call).cloned()) {
        token.cancel();
    }
}
