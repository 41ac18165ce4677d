//! Kubernetes requests that wait for the shim to pull them.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, oneshot};

use super::events::{Event, ObjectRef};
use super::records::Status;

const REPLY_DEADLINE: Duration = Duration::from_secs(30);
const MAX_QUEUED_EVENTS: usize = 10_000;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Work {
    Event(Event),
    /// Write a Service's status if it still has this UID and resource version.
    Publish {
        id: u64,
        service: ObjectRef,
        resource_version: String,
        status: Status,
    },
    /// Ask the API server, not a cache, whether a load balancer Service with this UID exists.
    Find {
        id: u64,
        service: ObjectRef,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Done,
    /// The Service has changed since that resource version.
    Conflict,
    Absent,
    Failed(String),
}

#[derive(Default)]
pub struct Outbox {
    state: Mutex<State>,
    filled: Notify,
}

#[derive(Default)]
struct State {
    queue: Vec<Work>,
    waiting: HashMap<u64, oneshot::Sender<Outcome>>,
    last_id: u64,
}

impl Outbox {
    pub fn record(&self, event: Event) {
        let mut state = self.state.lock();
        if state.queue.len() < MAX_QUEUED_EVENTS {
            state.queue.push(Work::Event(event));
            self.filled.notify_one();
        }
    }

    pub async fn request(&self, work: impl FnOnce(u64) -> Work) -> Outcome {
        let (sender, receiver) = oneshot::channel();
        let id = {
            let mut state = self.state.lock();
            state.last_id += 1;
            let id = state.last_id;
            state.waiting.insert(id, sender);
            state.queue.push(work(id));
            id
        };
        self.filled.notify_one();
        let reply = tokio::time::timeout(REPLY_DEADLINE, receiver).await;
        self.state.lock().waiting.remove(&id);
        match reply {
            Ok(Ok(outcome)) => outcome,
            _ => Outcome::Failed("the Kubernetes API did not answer in time".to_owned()),
        }
    }

    /// Waits until there is work, and takes all of it.
    pub async fn pull(&self) -> Vec<Work> {
        loop {
            let work = std::mem::take(&mut self.state.lock().queue);
            if !work.is_empty() {
                return work;
            }
            self.filled.notified().await;
        }
    }

    pub fn finish(&self, id: u64, outcome: Outcome) {
        if let Some(sender) = self.state.lock().waiting.remove(&id) {
            let _ = sender.send(outcome);
        }
    }
}
