//! Keyset paging: a page is whatever sorts after the last item seen.

use oxide::types::{self, NameOrIdSortMode};
use uuid::Uuid;

use super::names::parse;
use crate::ApiResult;

/// Which part of a list to return.
#[derive(Clone, Debug)]
pub struct Page {
    pub limit: usize,
    pub sort: NameOrIdSortMode,
    /// The [`Listed::marker`] of the last item on the page before.
    pub after: Option<String>,
}

impl Page {
    /// A whole list, by name.
    pub const ALL: &Self = &Self { limit: usize::MAX, sort: NameOrIdSortMode::NameAscending, after: None };

    /// Names repeat among a subnet's NICs. As in any keyset scan, paging them
    /// by name skips the rest of a name that a page ends on.
    pub(super) fn select<'a, T: Listed + 'a>(&self, items: impl Iterator<Item = &'a T>) -> ApiResult<Vec<T>> {
        let mut items: Vec<&T> = items.collect();
        let after = self.after.as_deref();
        match self.sort {
            NameOrIdSortMode::NameAscending => {
                items.retain(|item| after.is_none_or(|after| item.name() > after));
                items.sort_by(|a, b| a.name().cmp(b.name()));
            }
            NameOrIdSortMode::NameDescending => {
                items.retain(|item| after.is_none_or(|after| item.name() < after));
                items.sort_by(|a, b| b.name().cmp(a.name()));
            }
            NameOrIdSortMode::IdAscending => {
                let after = after.map(parse::<Uuid>).transpose()?;
                items.retain(|item| after.is_none_or(|after| item.id() > after));
                items.sort_by_cached_key(|item| item.id().as_u128());
            }
        }
        Ok(items.into_iter().take(self.limit).cloned().collect())
    }
}

/// An item of a paginated list.
pub trait Listed: Clone {
    fn id(&self) -> Uuid;
    fn name(&self) -> &str;

    fn marker(&self, sort: NameOrIdSortMode) -> String {
        match sort {
            NameOrIdSortMode::IdAscending => self.id().to_string(),
            _ => self.name().into(),
        }
    }
}

impl Listed for types::AntiAffinityGroupMember {
    fn id(&self) -> Uuid {
        let Self::Instance { id, .. } = self;
        *id
    }

    fn name(&self) -> &str {
        let Self::Instance { name, .. } = self;
        name
    }
}

/// A token has no name, and is only ever sorted by ID.
impl Listed for types::DeviceAccessToken {
    fn id(&self) -> Uuid {
        self.id
    }

    fn name(&self) -> &str {
        ""
    }

    fn marker(&self, _: NameOrIdSortMode) -> String {
        self.id.to_string()
    }
}

macro_rules! listed {
    ($($item:ident),*) => {$(
        impl Listed for types::$item {
            fn id(&self) -> Uuid {
                self.id
            }

            fn name(&self) -> &str {
                &self.name
            }
        }
    )*};
}

listed!(
    AntiAffinityGroup,
    ExternalSubnet,
    FloatingIp,
    Instance,
    InstanceNetworkInterface,
    RouterRoute,
    SiloIpPool,
    SiloSubnetPool,
    Vpc,
    VpcRouter,
    VpcSubnet
);
