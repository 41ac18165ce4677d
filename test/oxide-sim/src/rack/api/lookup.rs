//! From a selector and a token to an object that the caller may act on.

use uuid::Uuid;

use super::Api;
use crate::rack::names::Key;
use crate::rack::table::Table;
use crate::rack::{AddressKind, Role, Selector, User};
use crate::{ApiError, ApiResult};

/// The levels under a project that a selector can walk.
#[derive(Clone, Copy)]
pub enum Kind {
    Project,
    Instance,
    Group,
    Address(AddressKind),
    Vpc,
    Subnet,
    Router,
    Route,
}

/// An object's name and ID, as far as they are known.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub name: String,
    pub id: Option<Uuid>,
}

/// The part of a table that does not depend on what it holds.
trait Directory {
    fn kind(&self) -> &'static str;
    fn locate(&self, key: Key, parent: &dyn Fn() -> ApiResult<Uuid>) -> ApiResult<Uuid>;
    fn parent_of(&self, id: Uuid) -> Uuid;
    fn name_of(&self, id: Uuid) -> &str;
    fn hidden(&self, key: Key) -> ApiError;
}

impl<T> Directory for Table<T> {
    fn kind(&self) -> &'static str {
        self.kind
    }

    fn locate(&self, key: Key, parent: &dyn Fn() -> ApiResult<Uuid>) -> ApiResult<Uuid> {
        Ok(self.find(key, parent)?.id)
    }

    fn parent_of(&self, id: Uuid) -> Uuid {
        self[id].parent
    }

    fn name_of(&self, id: Uuid) -> &str {
        &self[id].name
    }

    fn hidden(&self, key: Key) -> ApiError {
        self.missing(key)
    }
}

impl Kind {
    fn parent(self) -> Option<Self> {
        match self {
            Self::Project => None,
            Self::Instance | Self::Group | Self::Address(_) | Self::Vpc => Some(Self::Project),
            Self::Subnet | Self::Router => Some(Self::Vpc),
            Self::Route => Some(Self::Router),
        }
    }

    /// The query parameter that names a parent of this kind, and its value.
    fn parameter(self, selector: &Selector) -> (&'static str, Option<&str>) {
        match self {
            Self::Vpc => ("vpc", selector.vpc.as_deref()),
            Self::Router => ("router", selector.router.as_deref()),
            _ => ("project", selector.project.as_deref()),
        }
    }
}

impl Api<'_> {
    pub(super) fn user(&self) -> ApiResult<&User> {
        let token = self.rack.tokens.get(self.token).filter(|token| token.is_valid(self.rack.clock));
        token.map(|token| &self.rack.users[&token.user]).ok_or_else(|| ApiError::from_status(401))
    }

    pub(super) fn project(&self, project: impl Into<Selector>, needs: Role) -> ApiResult<Uuid> {
        self.open(Kind::Project, project, needs)
    }

    /// Only the object itself is authorised, not its parents. One that the
    /// caller may not read looks exactly like one that does not exist.
    pub(super) fn open(&self, kind: Kind, selector: impl Into<Selector>, needs: Role) -> ApiResult<Uuid> {
        let selector = selector.into();
        selector.check()?;
        let user = self.user()?;
        let id = self.locate(kind, selector.key(), &selector)?;
        let project = self.project_of(kind, id);
        let role = user.silo_role.max(user.project_roles.get(&project).copied());
        match role.filter(|_| self.rack.projects[project].parent == user.silo) {
            None => Err(self.directory(kind).hidden(selector.key())),
            Some(role) if role < needs => Err(ApiError::from_status(403)),
            Some(_) => Ok(id),
        }
    }

    fn locate(&self, kind: Kind, key: Key, selector: &Selector) -> ApiResult<Uuid> {
        let directory = self.directory(kind);
        let word = directory.kind();
        if let Key::Id(_) = key {
            let mut ancestors =
                std::iter::successors(kind.parent(), |kind| kind.parent()).map(|ancestor| ancestor.parameter(selector));
            if let Some((parameter, _)) = ancestors.find(|(_, value)| value.is_some()) {
                return Err(ApiError::invalid(format_args!(
                    "when providing {word} as an ID {parameter} should not be specified"
                )));
            }
        }
        directory.locate(key, &|| {
            let Some(parent) = kind.parent() else {
                return Ok(self.user()?.silo);
            };
            match parent.parameter(selector) {
                (_, Some(value)) => self.locate(parent, Key::of(value), selector),
                (parameter, None) => Err(ApiError::invalid(format_args!(
                    "{word} should either be an ID or {parameter} should be specified"
                ))),
            }
        })
    }

    fn project_of(&self, kind: Kind, id: Uuid) -> Uuid {
        match kind.parent() {
            Some(parent) => self.project_of(parent, self.directory(kind).parent_of(id)),
            None => id,
        }
    }

    fn directory(&self, kind: Kind) -> &dyn Directory {
        match kind {
            Kind::Project => &self.rack.projects,
            Kind::Instance => &self.rack.instances,
            Kind::Address(AddressKind::FloatingIp) => &self.rack.floating_ips,
            Kind::Address(AddressKind::ExternalSubnet) => &self.rack.external_subnets,
            Kind::Group => &self.rack.groups,
            Kind::Vpc => &self.rack.vpcs,
            Kind::Subnet => &self.rack.subnets,
            Kind::Router => &self.rack.routers,
            Kind::Route => &self.rack.routes,
        }
    }

    /// For faults and the log of writes, so it needs no rights. An object that
    /// cannot be found goes by the text of its selector.
    fn identify(&self, kind: Kind, selector: &Selector) -> Identity {
        let id = self.locate(kind, selector.key(), selector).ok();
        let name = id.map_or(selector.object.as_str(), |id| self.directory(kind).name_of(id));
        Identity { name: name.into(), id }
    }

    pub(crate) fn identify_instance(&self, instance: &Selector) -> Identity {
        self.identify(Kind::Instance, instance)
    }

    pub(crate) fn identify_vpc(&self, vpc: &Selector) -> Identity {
        self.identify(Kind::Vpc, vpc)
    }

    pub(crate) fn identify_route(&self, route: &Selector) -> Identity {
        self.identify(Kind::Route, route)
    }

    /// The address, and the instance given for it or else its holder.
    pub(crate) fn identify_address(
        &self,
        kind: AddressKind,
        address: &Selector,
        instance: Option<&str>,
    ) -> (Identity, Identity) {
        let identity = self.identify(Kind::Address(kind), address);
        let instance = match (identity.id, instance) {
            (Some(id), Some(instance)) => Some(self.beside(id, instance)),
            (Some(id), None) => self.rack.address(id).holder.map(Selector::from),
            (None, instance) => instance.map(Selector::from),
        };
        (identity, instance.map(|instance| self.identify_instance(&instance)).unwrap_or_default())
    }

    /// An attach resolves an instance's name in the address's project.
    pub(super) fn beside(&self, address: Uuid, instance: &str) -> Selector {
        let selector = Selector::from(instance);
        match selector.key() {
            Key::Id(_) => selector,
            Key::Name(_) => selector.in_project(self.rack.address(address).project),
        }
    }
}
