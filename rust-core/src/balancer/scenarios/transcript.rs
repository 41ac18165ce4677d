//! Calls `plan()` until it orders nothing, pretending each step, and writes down what happened.

use std::fmt::Write;

use oxide::types::InstanceState;
use uuid::Uuid;

use super::builder::{POOLS, Scenario, Trouble, id};
use crate::balancer::plan::{self, Input, Plan, Read, Verdict};
use crate::balancer::step::{Allocator, Operation, PlannedStep, Step};
use crate::base::clock::Moment;
use crate::base::mark::Mark;
use crate::base::net::Family;
use crate::cluster::events::{Event, Reason};
use crate::cluster::{Change, SERVED, Status};
use crate::inventory::Address;
use crate::rack::{Fault, RackError};

const MAX_ROUNDS: usize = 50;

impl Scenario {
    /// Every step until the planner has converged, and each Warning when it first appears.
    pub fn plan(&mut self) -> String {
        let (mut transcript, mut warned) = (String::new(), Vec::<Event>::new());
        for _ in 0..MAX_ROUNDS {
            let plan = self.plan_once();
            for warning in plan.warnings {
                if !warned.contains(&warning) {
                    let Event { object, reason, message, .. } = &warning;
                    writeln!(transcript, "{}: Warning {reason:?}: {message}", object.name).unwrap();
                    warned.push(warning);
                }
            }
            let has_read = plan.reads.iter().filter(|read| self.read(read)).count() > 0;
            if plan.steps.is_empty() && !has_read {
                assert!(self.plan_once().steps.is_empty(), "planning again gave more steps after:\n{transcript}");
                return if transcript.is_empty() { "nothing".to_owned() } else { transcript };
            }
            for planned in plan.steps {
                for line in self.carry_out(&planned) {
                    writeln!(transcript, "{}: {line}", planned.service.name).unwrap();
                }
            }
        }
        panic!("the plan never converges:\n{transcript}");
    }

    fn plan_once(&mut self) -> Plan {
        self.inventory.confirm(&self.view);
        let now = Moment::now();
        let plan = plan::plan(&Input {
            config: &self.config,
            view: &self.view,
            inventory: &self.inventory,
            no_credentials: None,
            memory: &self.memory,
            firewall: &Default::default(),
            now,
        });
        for (uid, _) in plan.verdicts.iter().filter(|(_, (_, verdict))| *verdict == Verdict::Released) {
            self.memory.releasing.remove(uid);
            self.view.apply(Change::ServiceGone(uid.clone()));
        }
        for uid in &plan.settled {
            let history = self.memory.history_mut(uid);
            history.placed = None;
            history.departures.clear();
        }
        self.memory.tidy(&self.view, &plan.orphans, now);
        plan.steps.iter().for_each(|planned| self.memory.begin(planned));
        plan
    }

    /// The inventory is the truth here, so a read only makes it newer. Returns whether there is news.
    fn read(&mut self, read: &Read) -> bool {
        let (inventory, now) = (&mut self.inventory, Moment::now());
        match read {
            Read::Instances | Read::NewInstances | Read::Instance(_) => {
                inventory.instances.replace(inventory.instances.values().map(|i| (i.id, i.clone())).collect(), now)
            }
            Read::Addresses => {
                inventory.addresses.replace(inventory.addresses.values().map(|a| (a.id, a.clone())).collect(), now)
            }
            Read::Nics => {
                for instance in inventory.instances.values().map(|instance| instance.id).collect::<Vec<_>>() {
                    inventory.set_nics(instance, inventory.nics(instance).unwrap().to_vec(), now);
                }
            }
            Read::Pool(name) => {
                let pool = Self::pool(name).ok_or(RackError::new(Fault::NotFound, "no such pool"));
                inventory.pools.insert(name.clone(), (now, pool));
            }
            Read::DefaultPools => inventory.default_pools = Some((now, None)),
        }
        true
    }

    fn carry_out(&mut self, planned: &PlannedStep) -> Vec<String> {
        let (mut lines, uid) = (Vec::new(), &planned.service.uid);
        if let Step::Publish { status, .. } = &planned.step {
            let before = self.record(&planned.service.name).status;
            self.service(&planned.service.name, |service| service.status = status.clone());
            return vec![self.describe_status(&before, status)];
        }
        for (operation, line) in self.calls(&planned.step) {
            if let Step::Move { address, to, departure, .. } = &planned.step
                && operation == Operation::AttachTo(*to)
            {
                let history = self.memory.history_mut(uid);
                history.departures.extend(departure.clone().map(|departure| (address.id, (departure, Moment::now()))));
                history.placed = Some(*to);
            }
            match self.troubles.iter().find(|(call, _)| line.starts_with(call)).map(|(_, trouble)| *trouble) {
                Some(Trouble::Hangs) => return [lines, vec![format!("{line} - hangs")]].concat(),
                Some(Trouble::Fails(fault)) => {
                    let history = self.memory.history_mut(uid);
                    history.reread_after = Some(Moment::now());
                    history.set_back(operation, RackError::new(fault, "refused"));
                    lines.push(format!("{line} - fails"));
                    break;
                }
                None => {
                    self.memory.history_mut(uid).failures.remove(&operation);
                    self.take_effect(&planned.step, operation);
                    lines.push(line);
                }
            }
        }
        self.memory.history_mut(uid).running = None;
        lines
    }

    fn calls(&self, step: &Step) -> Vec<(Operation, String)> {
        let detach = |address: &Address| Some(format!("detach {} from {}", address.ip, self.name(address.instance?)));
        match step {
            Step::Allocate { name, allocator, .. } => {
                vec![(Operation::Allocate(*allocator), format!("allocate {} as {name}", self.free_ip(*allocator)))]
            }
            Step::UpdateMark { address, name, description } => {
                let fields = description.split_once("v=1 ").unwrap().1;
                let renaming = name.as_ref().map(|name| format!(", rename to {name}")).unwrap_or_default();
                vec![(Operation::UpdateMark, format!("mark {} {fields}{renaming}", address.ip))]
            }
            Step::Move { address, to, node, departure } => {
                let cause = departure.as_ref().map(|departure| format!(" ({:?})", departure.cause)).unwrap_or_default();
                let attach = (Operation::AttachTo(*to), format!("attach {} to {node}{cause}", address.ip));
                detach(address).map(|line| (Operation::Detach(address.id), line)).into_iter().chain([attach]).collect()
            }
            Step::Release { address, delete: false } => vec![(Operation::Release, detach(address).unwrap())],
            Step::Release { address, .. } | Step::ReleaseOrphan { address } => {
                vec![(Operation::Release, format!("delete {}", address.ip))]
            }
            Step::Stop { instance, .. } => vec![(Operation::Recover, format!("stop {}", self.name(*instance)))],
            Step::Start { instance } => vec![(Operation::Recover, format!("start {}", self.name(*instance)))],
            Step::Publish { .. } => vec![],
        }
    }

    fn take_effect(&mut self, step: &Step, operation: Operation) {
        let ip = |address: &Address| address.ip.to_string();
        match step {
            Step::Allocate { name, description, allocator, .. } => {
                self.add_address(name, &self.free_ip(*allocator), description, None)
            }
            Step::UpdateMark { address, name, description } => self.address(&ip(address), |address| {
                let name = name.clone().unwrap_or(address.name);
                Some(Address { name, description: description.clone(), mark: Mark::parse(description), ..address })
            }),
            Step::Move { address, to, .. } if operation == Operation::AttachTo(*to) => {
                self.attach(&ip(address), Some(&self.name(*to)))
            }
            Step::Move { address, .. } | Step::Release { address, delete: false } => self.attach(&ip(address), None),
            Step::Release { address, .. } | Step::ReleaseOrphan { address } => self.address(&ip(address), |_| None),
            Step::Stop { instance, .. } => self.instance(&self.name(*instance), InstanceState::Stopped),
            Step::Start { instance } => self.instance(&self.name(*instance), InstanceState::Running),
            Step::Publish { .. } => self,
        };
    }

    fn free_ip(&self, allocator: Allocator) -> String {
        let pool = match allocator {
            Allocator::Exact(ip) => return ip.to_string(),
            Allocator::Pool(pool) => pool,
            Allocator::Default(family) => id(if family == Family::V4 { "default" } else { "six" }),
        };
        let (_, start) = POOLS.iter().find(|(name, _)| id(name) == pool).unwrap();
        let is_free = |ip: &String| self.inventory.addresses.values().all(|address| address.ip.to_string() != *ip);
        (1..).map(|n| format!("{start}{n}")).find(is_free).unwrap()
    }

    fn name(&self, instance: Uuid) -> String {
        self.inventory.instances.get(instance).unwrap().name.clone()
    }

    fn describe_status(&self, before: &Status, status: &Status) -> String {
        let served = status.condition(SERVED);
        if (&before.ingress, before.condition(SERVED)) == (&status.ingress, served) {
            return "record the claim".to_owned();
        }
        let entries = status.ips().map(|ip| {
            let has_it = |instance: &Uuid| self.inventory.primary_nic(*instance).unwrap().ips.contains(&ip);
            match self.inventory.instances.values().map(|instance| instance.id).find(has_it) {
                Some(instance) => format!("{}{}", self.name(instance), if ip.is_ipv6() { "/v6" } else { "" }),
                None => ip.to_string(),
            }
        });
        let condition = served.map(|served| match served.status == "True" {
            // The rest is in a Warning.
            true => format!(" {}", served.message.split_inclusive(", but").next().unwrap()),
            false if served.reason == Reason::PortConflict.name() => format!(" not served: {}", served.message),
            false => format!(" not served: {}", served.reason),
        });
        format!("publish [{}]{}", entries.collect::<Vec<_>>().join(", "), condition.unwrap_or_default())
    }
}
