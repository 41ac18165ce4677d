//! The status builder, for every case of its table.

use std::net::IpAddr;

use uuid::Uuid;

use crate::balancer::model::NodeProblem::NodeUnreachable;
use crate::balancer::plan::Outlook::{self, Fails, MayWork, Serves};
use crate::balancer::plan::{Health, Row, Rows, Whereabouts};
use crate::base::net::AddressKind;
use crate::cluster::Claim;

#[test]
fn every_case_of_one_address() {
    // Each pair is for an address that was not serving, and one that was. The holder is up, suspect and down.
    let table = [
        (Whereabouts::Attached, [[Serves, Serves], [MayWork, Serves], [Fails, Fails]]),
        (Whereabouts::Recorded, [[MayWork, Serves], [MayWork, Serves], [Fails, Fails]]),
        (Whereabouts::Unsettled, [[Fails; 2]; 3]),
        (Whereabouts::Detached, [[Fails; 2]; 3]),
    ];
    for (whereabouts, expected) in table {
        for up in [Health::Well, Health::Slow, Health::Cordoned, Health::Retiring, Health::Terminating] {
            let healths = [up, Health::Suspect(NodeUnreachable), Health::Down(NodeUnreachable)];
            assert_eq!(healths.map(|it| [false, true].map(|was| Outlook::of(whereabouts, it, was))), expected);
        }
    }
}

#[test]
fn every_case_of_two_addresses_in_two_families() {
    for case in 0..81_usize {
        let row = |at: u8| {
            let (index, outlook) = (at % 2, [Fails, MayWork, Serves][case / 3_usize.pow(at.into()) % 3]);
            let ip = |n: u8| if at < 2 { IpAddr::from([n, 0, 0, index]) } else { IpAddr::from([n + index; 16]) };
            let (kind, holder) = (AddressKind::FloatingIp, Some(Uuid::from_u128(index.into())));
            let (entries, is_down) = (vec![ip(10)], outlook == Fails);
            Row {
                ip: ip(203),
                kind,
                index,
                holder,
                entries,
                is_unread: false,
                outlook,
                is_down,
                heading: None,
                draining: None,
            }
        };
        let rows = Rows { all: (0..4).map(row).collect(), has_companion: false };
        let has = |ip: IpAddr| rows.ingress().iter().any(|entry| entry.ip == ip.to_string());
        assert_eq!(rows.are_served(), rows.all[..2].iter().any(Row::serves), "{case}");
        let mut claim = Claim::default();
        rows.record_in(&mut claim);
        assert!(rows.ingress()[0].ip.starts_with("203.") && claim.published.len() == 4, "{case}");
        for (row, other) in [(0, 1), (1, 0), (2, 3), (3, 2)].map(|(a, b)| (&rows.all[a], &rows.all[b])) {
            assert_eq!(has(row.ip), row.outlook >= other.outlook, "{case}");
            assert!(has(row.entries[0]) || !row.serves(), "{case}");
            assert!(has(row.ip) || !has(row.entries[0]), "{case}");
        }
    }
}
