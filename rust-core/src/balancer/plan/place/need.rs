//! What a new Service needs of a node, where that is the same for many.

use crate::balancer::plan::assign::Frontend;
use crate::base::net::{AddressKind, Family, Port};
use crate::base::selector::Selector;

/// All that the eligibility of a node depends on. Once no node meets it, none does for the rest of that plan.
#[derive(PartialEq, Eq, Hash)]
pub struct Need<'a> {
    ports: &'a [Port],
    health_check_port: u16,
    selector: &'a Selector,
    publishes_node_ip: bool,
    kind: AddressKind,
    families: Vec<Family>,
    forwarded: &'a [Family],
}

impl<'a> Need<'a> {
    /// `None` if more matters: the frontend's addresses, pods, source ranges, siblings or group, or ports that it has somewhere already.
    pub fn of(frontend: &Frontend<'a>, families: &[Family]) -> Option<Self> {
        let (service, known) = (frontend.members.lead(), frontend.members.lead().known);
        let has_nothing = frontend.all().next().is_none()
            && frontend.awaited.is_empty()
            && service.possibly_listed().next().is_none()
            && known.record.external_ips.is_empty()
            && families.iter().all(|&family| known.clients.limit(family).is_none())
            && !known.record.node_ports.iter().any(|port| known.record.ports.contains(port));
        let is_alone = !frontend.has_siblings && known.group().is_empty();
        (has_nothing && is_alone && service.endpoints.is_none()).then(|| Self {
            ports: &known.record.ports,
            health_check_port: known.record.health_check_node_port,
            selector: &known.request.node_selector,
            publishes_node_ip: known.request.publishes_node_ip,
            kind: frontend.kind,
            families: families.to_vec(),
            forwarded: known.families(),
        })
    }
}
