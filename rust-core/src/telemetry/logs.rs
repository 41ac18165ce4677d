//! Log records, held until the shim pulls them and hands them to klog.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::atomic::{AtomicU8, Ordering};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::Notify;
use tracing::field::{Field, Visit};
use tracing::subscriber::Interest;
use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

const MAX_QUEUED: usize = 10_000;

static QUEUE: Mutex<VecDeque<Record>> = Mutex::new(VecDeque::new());
static FILLED: Notify = Notify::const_new();
static VERBOSITY: AtomicU8 = AtomicU8::new(0);

#[derive(Debug, Default, Serialize)]
pub struct Record {
    pub error: bool,
    /// klog's `-v` level.
    pub verbosity: u8,
    pub message: String,
    pub fields: BTreeMap<&'static str, String>,
}

pub fn install() {
    // Only a second call can fail, and it has nothing to add.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Queue));
    // The default hook writes to standard error, which would break JSON logs.
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "The core panicked")));
}

pub fn set_verbosity(verbosity: u8) {
    VERBOSITY.store(verbosity, Ordering::Relaxed);
}

pub fn take() -> Vec<Record> {
    QUEUE.lock().drain(..).collect()
}

pub async fn wait() {
    while QUEUE.lock().is_empty() {
        FILLED.notified().await;
    }
}

fn verbosity(level: Level) -> u8 {
    match level {
        Level::TRACE => 4,
        Level::DEBUG => 2,
        _ => 0,
    }
}

struct Queue;

impl<S: Subscriber> Layer<S> for Queue {
    // Libraries stay silent, because nothing vouches that they keep headers out of their logs.
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if metadata.target().starts_with(env!("CARGO_CRATE_NAME")) { Interest::sometimes() } else { Interest::never() }
    }

    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
            && verbosity(*metadata.level()) <= VERBOSITY.load(Ordering::Relaxed)
    }

    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let level = *event.metadata().level();
        let mut record = Record { error: level <= Level::WARN, verbosity: verbosity(level), ..Record::default() };
        event.record(&mut record);
        let mut queue = QUEUE.lock();
        if queue.len() == MAX_QUEUED {
            queue.pop_front();
        }
        queue.push_back(record);
        FILLED.notify_one();
    }
}

impl Visit for Record {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.message = value.to_owned(),
            name => drop(self.fields.insert(name, value.to_owned())),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
