//! Runs the real planner with its clock stopped, doing its reads and none of its writes.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::join_all;

use crate::balancer::plan::{self, Need, Plan, World};
use crate::balancer::{self, Memory};
use crate::clock::Moment;
use crate::cluster::{Change, Identity, NodeRecord};
use crate::controller::Controller;
use crate::error::Result;
use crate::inventory::{Pace, Site};
use crate::{firewall, nodes};

pub struct Rehearsal<'a> {
    pub controller: &'a Controller,
    pub site: Arc<Site>,
    /// The Nodes that starting would initialise, each with its instance's name.
    pub initialised: Vec<(String, String)>,
    pub memory: Memory,
    now: Moment,
    /// Each is read once. A second list would undo the steps that were pretended.
    attempted: BTreeSet<Need>,
}

impl<'a> Rehearsal<'a> {
    pub async fn begin(controller: &'a Controller) -> Result<Self> {
        let (site, now) = (controller.site()?, Moment::now());
        tokio::try_join!(site.list_instances(now, Pace::Now), site.list_addresses(now))?;
        let initialised = play_node_controller(controller, &site);
        site.load_outdated_nics(&controller.view).await?;
        let attempted = [Need::Instances, Need::NewInstances, Need::Addresses, Need::Nics].into();
        Ok(Self { controller, site, initialised, memory: Memory::default(), now, attempted })
    }

    pub async fn plan(&mut self) -> Plan {
        loop {
            let plan = self.plan_once();
            let needs: Vec<_> = plan.needs.iter().filter(|&need| self.attempted.insert(need.clone())).collect();
            if needs.is_empty() {
                return plan;
            }
            // A read that fails shows up in the plan's notices.
            join_all(needs.into_iter().map(|need| balancer::load(self.controller, &self.site, need, self.now))).await;
        }
    }

    fn plan_once(&self) -> Plan {
        let (view, mut inventory) = (self.controller.view.lock(), self.site.inventory.lock());
        inventory.confirm(&view);
        plan::plan(&World {
            config: &self.controller.config,
            view: &view,
            inventory: &inventory,
            no_credentials: None,
            memory: &self.memory,
            firewall: &firewall::Report::default(),
            now: self.now,
        })
    }
}

/// Gives new Nodes their provider IDs, as the stock node controller would first.
fn play_node_controller(controller: &Controller, site: &Site) -> Vec<(String, String)> {
    let (mut view, inventory) = (controller.view.lock(), site.inventory.lock());
    let waiting: Vec<_> =
        view.nodes().map(|node| node.record.clone()).filter(|node| node.identity() == Identity::Unknown).collect();
    if nodes::ready_nodes_are_hidden(&view, &inventory) {
        return Vec::new();
    }
    let initialise = |node: NodeRecord| {
        let nodes::Match::One(instance) = nodes::find(&inventory, &node.name) else { return None };
        let names = (node.name.clone(), instance.name.clone());
        view.apply(Change::Node(NodeRecord { provider_id: format!("oxide://{}", instance.id), ..node }));
        Some(names)
    };
    waiting.into_iter().filter_map(initialise).collect()
}
