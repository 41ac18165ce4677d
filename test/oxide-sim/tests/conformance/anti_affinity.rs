//! Anti-affinity groups.

use futures::TryStreamExt;
use oxide::prelude::*;
use oxide::types::AffinityPolicy::{self, Allow, Fail};
use oxide::types::InstanceState::{Running, Stopped};
use oxide::types::{AntiAffinityGroup, AntiAffinityGroupMember, InstanceState};
use oxide_sim::{AntiAffinityGroupSpec, ApiResult, DEFAULT_TOKEN, Role};

use crate::harness::*;

fn summarise(group: AntiAffinityGroup) -> String {
    format!("{} {} {}", *group.name, group.policy, group.failure_domain)
}

impl Harness {
    fn add_group(&self, name: &str, policy: AffinityPolicy, members: &[&str]) -> ApiResult<uuid::Uuid> {
        self.rack().add_anti_affinity_group(AntiAffinityGroupSpec::new(name, policy, members))
    }

    async fn members(&self, group: &str) -> Vec<(String, InstanceState)> {
        let list = self.client.anti_affinity_group_member_list().project("demo").anti_affinity_group(group).stream();
        let shown = |AntiAffinityGroupMember::Instance { name, run_state, .. }| (name.to_string(), run_state);
        list.map_ok(shown).try_collect().await.unwrap()
    }
}

#[tokio::test]
async fn a_viewer_pages_through_groups_and_members() {
    let h = Harness::new();
    let id = h.add_group("apart", Fail, &["w2", "w1"]).unwrap();
    h.add_group("loose", Allow, &["w2"]).unwrap();
    h.stop("w2").await.unwrap();
    h.rack().set_role(DEFAULT_TOKEN, "demo", Some(Role::Viewer)).unwrap();
    h.sim().set_page_limit(1);

    let all = h.client.anti_affinity_group_list().project("demo").stream().map_ok(summarise);
    assert_eq!(all.try_collect::<Vec<_>>().await.unwrap(), ["apart fail sled", "loose allow sled"]);
    let own = h.client.instance_anti_affinity_group_list().project("demo").instance("w1").stream().map_ok(summarise);
    assert_eq!(own.try_collect::<Vec<_>>().await.unwrap(), ["apart fail sled"]);
    assert_eq!(h.client.anti_affinity_group_view().anti_affinity_group(id).send().await.unwrap().policy, Fail);
    assert_eq!(h.members("apart").await, [("w1".into(), Running), ("w2".into(), Stopped)]);

    h.rack().delete_instance("w2").unwrap();
    assert_eq!(h.members("apart").await, [("w1".into(), Running)]);
    h.rack().set_role(DEFAULT_TOKEN, "demo", None).unwrap();
    let reply = h.get(&format!("/v1/anti-affinity-groups/{id}/members")).await;
    assert_eq!(reply, not_found(&format!("anti-affinity-group with id \"{id}\"")));
}

#[tokio::test]
async fn only_the_policy_fail_keeps_members_apart() {
    for (policy, sled) in [(Allow, "w1"), (Fail, "w2")] {
        let h = Harness::new();
        h.rack().set_sled("w2", "w1").unwrap();
        assert_eq!(h.add_group("early", policy, &["w1", "w2"]).is_ok(), policy == Allow);
        h.rack().set_state("w1", Stopped).unwrap();
        h.stop("w2").await.unwrap();
        h.add_group("late", policy, &["w1", "w2"]).unwrap();
        h.start("w1").await.unwrap();
        h.start("w2").await.unwrap();
        assert_eq!(h.rack().instance("w2").unwrap().sled, sled);
    }
}

#[tokio::test]
async fn a_group_has_32_members_and_an_instance_16_groups() {
    let h = Harness::new();
    let members: Vec<_> = (0..33).map(|n| h.add_instance(&format!("m{n}")).to_string()).collect();
    h.add_group("big", Fail, &[]).unwrap();
    h.rack().set_anti_affinity_members("big", &members[..32]).unwrap();
    assert!(h.rack().set_anti_affinity_members("big", &members).unwrap_err().message.contains("32 members"));
    assert_eq!(h.members("big").await.len(), 32);
    for n in 0..16 {
        h.add_group(&format!("g{n}"), Allow, &["w1"]).unwrap();
    }
    assert!(h.add_group("more", Allow, &["w1"]).unwrap_err().message.contains("16 groups"));
}
