//! The Oxide API. Each method bears the name of its operation ID.
//!
//! A write that involves a sled also has a `begin_` method, which returns a
//! [`crate::Saga`]. The plain method begins it and finishes it at once.

mod addresses;
mod anti_affinity;
mod external_subnets;
mod floating_ips;
mod instances;
mod lookup;
mod vpcs;

use oxide::types::{CurrentUser, DeviceAccessToken, NameOrIdSortMode, Project, SiloIpPool};
use uuid::Uuid;

use super::names::parse;
use super::{AddressKind, Page, Rack, Role, Selector};
use crate::{ApiError, ApiResult};
pub(crate) use lookup::Identity;

/// The API as the holder of one token sees it.
pub struct Api<'a> {
    rack: &'a mut Rack,
    token: &'a str,
}

impl Rack {
    /// The token is checked by each call, after the call's syntax.
    pub fn api<'a>(&'a mut self, token: &'a str) -> Api<'a> {
        Api { rack: self, token }
    }
}

impl Api<'_> {
    pub fn current_user_view(&self) -> ApiResult<CurrentUser> {
        let user = self.user()?;
        Ok(CurrentUser {
            id: user.id,
            display_name: "simulated-user".into(),
            fleet_viewer: false,
            silo_admin: user.silo_role == Some(Role::Admin),
            silo_id: user.silo,
            silo_name: parse(&self.rack.silos[user.silo].name)?,
            time_created: user.created,
            time_modified: user.created,
        })
    }

    /// Every valid token of the user, by ID. Nothing marks the one in use.
    pub fn current_user_access_token_list(&self, page: &Page) -> ApiResult<Vec<DeviceAccessToken>> {
        let user = self.user()?.id;
        let tokens = self.rack.tokens.values().filter(|token| token.user == user && token.is_valid(self.rack.clock));
        Page { sort: NameOrIdSortMode::IdAscending, ..page.clone() }.select(tokens.map(|token| &token.view))
    }

    pub fn project_view(&self, project: impl Into<Selector>) -> ApiResult<Project> {
        let project = self.project(project, Role::Viewer)?;
        Ok(self.rack.projects[project].value.clone())
    }

    pub fn ip_pool_list(&self, page: &Page) -> ApiResult<Vec<SiloIpPool>> {
        page.select(self.rack.pools.children(self.readable_silo()?).map(|row| &row.value.view))
    }

    pub fn ip_pool_view(&self, pool: impl Into<Selector>) -> ApiResult<SiloIpPool> {
        let pool = pool.into();
        pool.check()?;
        Ok(self.rack.linked_pool(AddressKind::FloatingIp, self.user()?.silo, pool.key())?.view.clone())
    }

    fn readable_silo(&self) -> ApiResult<Uuid> {
        let user = self.user()?;
        user.silo_role.map(|_| user.silo).ok_or_else(|| ApiError::from_status(403))
    }
}
