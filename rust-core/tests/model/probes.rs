//! How nodes answer health checks.

use std::collections::BTreeSet;
use std::future::pending;
use std::net::{IpAddr, SocketAddr};

use async_trait::async_trait;
use oxide::types::InstanceState;
use oxide_ccm::balancer::{Answer, Prober};
use uuid::Uuid;

use crate::faults::{thaw, travel};
use crate::world::{SharedWorld, World};

#[derive(Default)]
pub struct Network {
    pub is_controller_cut_off: bool,
    /// Instances that Oxide shows running, and that answer nothing.
    pub hung: BTreeSet<Uuid>,
    pub without_proxy: BTreeSet<Uuid>,
    /// The ports on each instance from which this process has had a good answer.
    pub answered: BTreeSet<(Uuid, u16)>,
}

pub struct ModelProber(pub SharedWorld);

pub fn is_reachable(world: &World, instance: Uuid) -> bool {
    world.state(instance) == Some(InstanceState::Running)
        && !world.rack.is_sled_dead(instance)
        && !world.network.hung.contains(&instance)
}

impl ModelProber {
    async fn ask(&self, ip: IpAddr, answer: impl FnOnce(&mut World, Uuid) -> Answer) -> Answer {
        travel(&self.0).await;
        thaw(&self.0).await;
        let answer = {
            let world = &mut *self.0.lock();
            let mut owners = world.private_ips.iter().filter(|(_, ips)| ips.contains(&ip));
            let instance = owners.find(|(id, _)| is_reachable(world, **id)).map(|(id, _)| *id);
            instance.filter(|_| !world.network.is_controller_cut_off).map(|instance| answer(world, instance))
        };
        match answer {
            Some(answer) => answer,
            None => pending().await,
        }
    }
}

#[async_trait]
impl Prober for ModelProber {
    async fn ask_proxy(&self, address: SocketAddr) -> Answer {
        self.ask(address.ip(), |world, instance| proxy_answer(world, instance, address.port())).await
    }

    async fn ask_kubelet(&self, address: SocketAddr) -> Answer {
        self.ask(address.ip(), |_, _| Answer::KubeletOnly).await
    }

    fn is_local(&self, _: SocketAddr) -> bool {
        false
    }
}

fn proxy_answer(world: &mut World, instance: Uuid, port: u16) -> Answer {
    if world.network.without_proxy.contains(&instance) {
        return Answer::Refused;
    }
    if port != world.config.settings.health_check.port {
        let service = world.services.values().find(|service| service.record.health_check_node_port == port);
        let Some((service, node)) = service.zip(world.node_on(instance)) else { return Answer::Refused };
        if !service.has_endpoint_on(node) {
            return Answer::Unhealthy;
        }
    }
    world.network.answered.insert((instance, port));
    Answer::Healthy
}
