//! The path of every API call: count it, delay it, spoil it, run it, log it.

use std::sync::MutexGuard;
use std::time::Duration;

use chrono::Utc;
use dropshot::{Body, ErrorStatusCode, HttpError, RequestContext};
use http::{Response, StatusCode, header};
use http_body_util::StreamBody;
use serde::Serialize;
use tokio::time::{Instant, sleep_until};

use super::subject::{Mentions, Subject};
use super::traffic::OutstandingDetach;
use super::{Operation, Sim, Write};
use crate::{Api, ApiError, ApiResult, Rack, Saga, Selector};

pub type HttpResult = Result<Response<Body>, HttpError>;

pub enum Reply {
    Json(StatusCode, Vec<u8>),
    Error(ApiError),
    Html(u16, String),
    Dropped,
}

impl From<ApiError> for HttpError {
    fn from(error: ApiError) -> Self {
        Self {
            status_code: ErrorStatusCode::from_u16(error.status).expect("an error's status is 4xx or 5xx"),
            error_code: error.code,
            external_message: error.message,
            internal_message: String::new(),
            headers: None,
        }
    }
}

impl Reply {
    pub fn json(status: StatusCode, value: &impl Serialize) -> Self {
        Self::Json(status, serde_json::to_vec(value).expect("API types serialise"))
    }

    fn status(&self) -> u16 {
        match self {
            Self::Json(status, _) => status.as_u16(),
            Self::Error(error) => error.status,
            Self::Html(status, _) => *status,
            Self::Dropped => 0,
        }
    }

    pub fn send(self) -> HttpResult {
        let typed = |content_type| Response::builder().header(header::CONTENT_TYPE, content_type);
        Ok(match self {
            Self::Json(status @ StatusCode::NO_CONTENT, _) => Response::builder().status(status).body(Body::empty()),
            Self::Json(status, json) => typed("application/json").status(status).body(json.into()),
            Self::Html(status, page) => typed("text/html").status(status).body(page.into()),
            Self::Error(error) => return Err(error.into()),
            // A body that fails at once makes hyper close the connection
            // before it has sent the head.
            Self::Dropped => {
                let failure = futures::stream::iter([Err(std::io::Error::other("dropped by a fault"))]);
                Response::builder().body(Body::wrap(StreamBody::new(failure)))
            }
        }?)
    }
}

/// A call in flight.
pub struct Call {
    sim: Sim,
    operation: Operation,
    authorization: String,
    arrived: Instant,
}

impl Call {
    pub fn begin(context: &RequestContext<Sim>, operation: Operation) -> Self {
        let authorization = context.request.headers().get(header::AUTHORIZATION);
        let call = Self {
            sim: context.context().clone(),
            operation,
            authorization: authorization.and_then(|value| value.to_str().ok()).unwrap_or("").into(),
            arrived: Instant::now(),
        };
        {
            let mut traffic = call.sim.traffic();
            traffic.count(operation, call.token(), |tally| {
                tally.calls += 1;
                tally.writes += usize::from(operation.is_write());
            });
            let counters = &mut traffic.counters;
            counters.in_flight += 1;
            counters.peak_in_flight = counters.peak_in_flight.max(counters.in_flight);
        }
        call
    }

    fn token(&self) -> &str {
        self.authorization.strip_prefix("Bearer ").unwrap_or("")
    }

    pub fn count_listed(&self, items: usize) {
        self.sim.traffic().count(self.operation, self.token(), |tally| tally.items_listed += items);
    }

    pub async fn run<T: Serialize>(
        &self,
        selector: Selector,
        mentions: Mentions,
        action: impl FnOnce(&mut Api, Selector) -> ApiResult<Saga<T>>,
    ) -> HttpResult {
        let subject = Subject::of(&self.sim.rack().api(self.token()), self.operation, &selector, &mentions);
        let is_detach = self.operation.is_detach() && subject.instance.id.is_some();
        let _outstanding = is_detach.then(|| OutstandingDetach::begin(&self.sim, &subject.instance.name));
        let (latency, mut hit) = {
            let mut conditions = self.sim.conditions();
            (conditions.latency, conditions.faults.hit(self.operation, &subject))
        };
        let spoiled = hit.as_ref().and_then(|hit| hit.fault.reply(&self.authorization));
        let mut hit_after = hit.take_if(|hit| hit.fault.after_effect || hit.fault.nexus_dies);
        if hit.is_some() || hit_after.is_some() {
            self.sim.traffic().count(self.operation, self.token(), |tally| tally.faults += 1);
        }

        wait_until(self.arrived + latency / 2).await;
        if let Some(hit) = &mut hit {
            hit.hold().await;
        }
        let reaches_rack = spoiled.is_none() || hit_after.is_some();
        let nexus_dies = hit_after.as_ref().is_some_and(|hit| hit.fault.nexus_dies);
        let reply = self.apply(selector, mentions, reaches_rack.then_some(action), spoiled, nexus_dies).await;
        if let Some(hit) = &mut hit_after {
            hit.hold().await;
        }
        wait_until(self.arrived + latency).await;
        reply.send()
    }

    /// A call that need not wait begins, ends and is logged under one hold of the rack's lock.
    async fn apply<T: Serialize>(
        &self,
        selector: Selector,
        mentions: Mentions,
        action: Option<impl FnOnce(&mut Api, Selector) -> ApiResult<Saga<T>>>,
        spoiled: Option<Reply>,
        nexus_dies: bool,
    ) -> Reply {
        let (saga, written) = {
            let mut rack = self.sim.rack();
            let mut api = rack.api(self.token());
            // Looked up again: the holder may have changed while the call was held.
            let subject = self.operation.is_write().then(|| Subject::of(&api, self.operation, &selector, &mentions));
            let written = subject.map(|subject| (subject, mentions));
            match action.map(|action| action(&mut api, selector)) {
                Some(Ok(_)) if nexus_dies => return self.conclude(rack, None::<ApiResult<T>>, spoiled, written),
                Some(Ok(saga)) if self.must_wait(&rack, &saga) => (saga, written),
                begun => {
                    let outcome = begun.map(|begun| begun.and_then(|saga| rack.finish(saga)));
                    return self.conclude(rack, outcome, spoiled, written);
                }
            }
        };
        self.sim.wait_for(&saga).await;
        let mut rack = self.sim.rack();
        let outcome = rack.finish(saga);
        self.conclude(rack, Some(outcome), spoiled, written)
    }

    fn must_wait<T>(&self, rack: &Rack, saga: &Saga<T>) -> bool {
        self.operation.is_saga() && !self.sim.time_left(rack, saga, Duration::ZERO).is_zero()
    }

    /// Logs under the rack's lock, so that the log's order is the real one.
    fn conclude<T: Serialize>(
        &self,
        rack: MutexGuard<'_, Rack>,
        outcome: Option<ApiResult<T>>,
        spoiled: Option<Reply>,
        written: Option<(Subject, Mentions)>,
    ) -> Reply {
        let (_, success) = self.operation.method_and_success();
        let applied = matches!(outcome, Some(Ok(_)));
        let outcome = match (spoiled, outcome) {
            (Some(reply), _) => Err(reply),
            (None, outcome) => outcome.expect("an unspoiled call runs").map_err(Reply::Error),
        };
        if let Some((subject, mentions)) = written {
            self.sim.traffic().writes.push(Write {
                time: Utc::now(),
                operation: self.operation,
                object: subject.object,
                instance: subject.instance.name,
                applied,
                status: outcome.as_ref().map_or_else(Reply::status, |_| success.as_u16()),
                token: self.token().into(),
                rules: mentions.rules,
            });
        }
        drop(rack);
        outcome.map_or_else(|reply| reply, |value| Reply::json(success, &value))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.sim.traffic().counters.in_flight -= 1;
    }
}

/// A tokio timer can take a millisecond even when it is already due.
async fn wait_until(deadline: Instant) {
    if deadline > Instant::now() {
        sleep_until(deadline).await;
    }
}
