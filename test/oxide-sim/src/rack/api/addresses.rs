//! The steps that the operations on both kinds of address share.

use oxide::types::{Name, NameOrId};
use uuid::Uuid;

use super::Api;
use super::lookup::Kind;
use crate::rack::names::{Key, check_name};
use crate::{AddressKind, ApiResult, Role, Saga, Selector};

impl Api<'_> {
    pub(super) fn writable(&self, kind: AddressKind, address: impl Into<Selector>) -> ApiResult<Uuid> {
        self.open(Kind::Address(kind), address, Role::LimitedCollaborator)
    }

    pub(super) fn update_address(
        &mut self,
        kind: AddressKind,
        address: impl Into<Selector>,
        name: Option<Name>,
        description: Option<String>,
    ) -> ApiResult<Uuid> {
        name.iter().try_for_each(|name| check_name(name))?;
        let id = self.writable(kind, address)?;
        self.rack.update_address(id, name, description).map(|()| id)
    }

    pub(super) fn begin_attach(
        &mut self,
        kind: AddressKind,
        address: impl Into<Selector>,
        instance: &NameOrId,
    ) -> ApiResult<Saga<Uuid>> {
        let instance = instance.to_string();
        Key::of(&instance).check()?;
        let id = self.writable(kind, address)?;
        let instance = self.open(Kind::Instance, self.beside(id, &instance), Role::LimitedCollaborator)?;
        self.rack.begin_attach(id, instance)
    }
}
