//! The requests that the shim can make, as JSON, and where each one goes.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster::{Change, NodeRecord, ServiceRecord, access};
use crate::controller::Controller;
use crate::error::{Error, Result};
use crate::outbox::Outcome;
use crate::{balancer, explain, logs, nodes, routes};

/// How long a pull waits before it returns with nothing. The shim's deadline is longer.
const PULL_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Request {
    Permissions {},
    Observe(Change),
    Synced {
        #[serde(rename = "clusterUID")]
        cluster_uid: String,
        follows_endpoints: bool,
    },
    StartLoadBalancers {},
    Drain {},

    InstanceExists(NodeRecord),
    InstanceShutdown(NodeRecord),
    InstanceMetadata(NodeRecord),
    LoadBalancerExists {
        uid: String,
    },
    EnsureLoadBalancer(ServiceRecord),
    ReleaseLoadBalancer(ServiceRecord),
    ListRoutes {},
    CreateRoute {
        node: String,
        destination: String,
    },
    DeleteRoute {
        name: String,
    },

    PullWork {},
    FinishWork {
        id: u64,
        outcome: Outcome,
    },
    PullLogs {
        verbosity: u8,
        wait: bool,
    },
    Metrics {},
    Explain(explain::Question),

    /// For testing the boundary. Release builds do not have it.
    #[cfg(debug_assertions)]
    Panic {
        in_task: bool,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Reply {
    Ok(Value),
    Error(Error),
}

impl From<Result<Value>> for Reply {
    fn from(result: Result<Value>) -> Self {
        result.map_or_else(Self::Error, Self::Ok)
    }
}

/// Answers on the caller's thread what needs no waiting, and hands the rest back.
#[allow(clippy::result_large_err, reason = "the request is only passed on")]
pub fn answer_now(controller: &Controller, request: Request) -> std::result::Result<Value, Request> {
    match request {
        Request::Observe(change) => {
            controller.observe(change);
            Ok(Value::Null)
        }
        Request::FinishWork { id, outcome } => {
            controller.outbox.finish(id, outcome);
            Ok(Value::Null)
        }
        Request::InstanceExists(ref node) => nodes::known_state(controller, node).map(|_| json!(true)).ok_or(request),
        Request::InstanceShutdown(ref node) => {
            nodes::known_state(controller, node).map(|state| json!(nodes::is_down(state))).ok_or(request)
        }
        #[cfg(debug_assertions)]
        Request::Panic { in_task: false } => panic!("asked to"),
        other => Err(other),
    }
}

pub async fn answer(controller: &Arc<Controller>, request: Request) -> Result<Value> {
    Ok(match request {
        Request::Observe(_) | Request::FinishWork { .. } => answer_now(controller, request).unwrap_or_default(),
        Request::Permissions {} => json!(access::permissions()),
        Request::Synced { cluster_uid, follows_endpoints } => {
            controller.set_synced(cluster_uid, follows_endpoints);
            Value::Null
        }
        Request::StartLoadBalancers {} => {
            controller.start_load_balancers();
            Value::Null
        }
        Request::Drain {} => json!(balancer::drain(controller).await),
        Request::InstanceExists(node) => json!(nodes::exists(controller, node).await?),
        Request::InstanceShutdown(node) => json!(nodes::is_shut_down(controller, node).await?),
        Request::InstanceMetadata(node) => json!(nodes::metadata(controller, node).await?),
        Request::LoadBalancerExists { uid } => json!(balancer::exists(controller, &uid)),
        Request::EnsureLoadBalancer(service) => json!(balancer::ensure(controller, service).await?),
        Request::ReleaseLoadBalancer(service) => json!(balancer::release(controller, service).await?),
        Request::ListRoutes {} => json!(routes::list(controller).await?),
        Request::CreateRoute { node, destination } => json!(routes::create(controller, &node, &destination).await?),
        Request::DeleteRoute { name } => json!(routes::delete(controller, &name).await?),
        Request::PullWork {} => {
            json!(tokio::time::timeout(PULL_PATIENCE, controller.outbox.pull()).await.unwrap_or_default())
        }
        Request::PullLogs { verbosity, wait } => {
            logs::set_verbosity(verbosity);
            if wait {
                let _ = tokio::time::timeout(PULL_PATIENCE, logs::wait()).await;
            }
            json!(logs::take())
        }
        Request::Metrics {} => json!(controller.metrics.render()),
        Request::Explain(question) => json!(explain::answer(controller, question).await?),
        #[cfg(debug_assertions)]
        Request::Panic { .. } => panic!("asked to"),
    })
}
