//! Repeats the health checks that plans ask for.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::model::health::{Answer, Probe};
use super::prober::Prober;
use super::state::Balancer;
use crate::base::clock::Moment;
use crate::shared::Shared;

pub fn start_wanted(shared: &Arc<Shared>, balancer: &Arc<Balancer>) {
    let memory = balancer.memory.lock();
    for probe in memory.health.wanted().filter(|&probe| balancer.probing.lock().insert(probe)) {
        shared.spawn(repeat(shared.clone(), balancer.clone(), probe));
    }
}

async fn repeat(shared: Arc<Shared>, balancer: Arc<Balancer>, probe: Probe) {
    let settings = &shared.config.settings;
    let period = settings.health_check.period;
    if balancer.prober.is_local((probe.ip, probe.port).into()) {
        balancer.memory.lock().health.own_node = Some(probe.instance);
    }
    loop {
        let known = {
            let health = &balancer.memory.lock().health;
            if !health.is_wanted(probe) {
                balancer.probing.lock().remove(&probe);
                return;
            }
            health.latest(probe)
        };
        let began = Moment::now();
        let answer = ask(&*balancer.prober, probe, known.is_some_and(|known| known.has_proxy), period).await;
        if balancer.memory.lock().health.record(probe, answer, began, settings) {
            tracing::debug!(ip = %probe.ip, port = probe.port, ?answer, "Health check");
            shared.note_change();
        }
        began.plus(period).arrive().await;
    }
}

async fn ask(prober: &dyn Prober, probe: Probe, has_proxy: bool, period: Duration) -> Answer {
    let proxy = prober.ask_proxy((probe.ip, probe.port).into());
    if has_proxy {
        return timeout(period, proxy).await.unwrap_or(Answer::Silent);
    }
    // In turn, since the kubelet logs each connection that brings no request.
    let answer = match timeout(period / 2, proxy).await {
        Ok(answer @ (Answer::Healthy | Answer::Unhealthy)) => Ok(answer),
        _ => timeout(period / 2, prober.ask_kubelet((probe.ip, probe.kubelet_port).into())).await,
    };
    answer.unwrap_or(Answer::Silent)
}
