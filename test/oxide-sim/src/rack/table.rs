//! Objects of one kind, indexed by ID and by name within a parent.

use std::collections::BTreeMap;
use std::ops::Index;

use uuid::Uuid;

use super::names::Key;
use crate::{ApiError, ApiResult};

#[derive(Clone, Debug)]
pub struct Row<T> {
    pub id: Uuid,
    pub name: String,
    pub parent: Uuid,
    pub value: T,
}

#[derive(Clone, Debug)]
pub struct Table<T> {
    /// The word for these objects in error messages.
    pub kind: &'static str,
    rows: BTreeMap<Uuid, Row<T>>,
    names: BTreeMap<Uuid, BTreeMap<String, Uuid>>,
}

impl<T> Table<T> {
    pub fn new(kind: &'static str) -> Self {
        Self { kind, rows: BTreeMap::new(), names: BTreeMap::new() }
    }

    pub fn get(&self, id: Uuid) -> Option<&Row<T>> {
        self.rows.get(&id)
    }

    pub fn named(&self, parent: Uuid, name: &str) -> Option<&Row<T>> {
        Some(&self[*self.names.get(&parent)?.get(name)?])
    }

    /// Finds a row by ID anywhere, or by name under the parent.
    pub fn find(&self, key: Key, parent: impl FnOnce() -> ApiResult<Uuid>) -> ApiResult<&Row<T>> {
        match key {
            Key::Id(id) => self.get(id),
            Key::Name(name) => self.named(parent()?, name),
        }
        .ok_or_else(|| self.missing(key))
    }

    pub fn missing(&self, key: Key) -> ApiError {
        ApiError::not_found(format_args!("{} with {key}", self.kind))
    }

    /// In name order.
    pub fn children(&self, parent: Uuid) -> impl Iterator<Item = &Row<T>> {
        self.names.get(&parent).into_iter().flat_map(BTreeMap::values).map(|id| &self[*id])
    }

    /// In name order within each parent.
    pub fn all(&self) -> impl Iterator<Item = &Row<T>> {
        self.names.keys().flat_map(|parent| self.children(*parent))
    }

    pub fn value_mut(&mut self, id: Uuid) -> &mut T {
        &mut self.rows.get_mut(&id).expect("the row was looked up").value
    }

    pub fn check_free(&self, parent: Uuid, name: &str) -> ApiResult<()> {
        match self.named(parent, name) {
            Some(_) => Err(ApiError::already_exists(self.kind, name)),
            None => Ok(()),
        }
    }

    pub fn insert(&mut self, parent: Uuid, id: Uuid, name: &str, value: T) -> ApiResult<()> {
        self.check_free(parent, name)?;
        self.names.entry(parent).or_default().insert(name.into(), id);
        self.rows.insert(id, Row { id, name: name.into(), parent, value });
        Ok(())
    }

    pub fn rename(&mut self, id: Uuid, name: &str) -> ApiResult<()> {
        if self[id].name != name {
            self.check_free(self[id].parent, name)?;
        }
        let row = self.remove(id);
        self.insert(row.parent, id, name, row.value)
    }

    pub fn remove(&mut self, id: Uuid) -> Row<T> {
        let row = self.rows.remove(&id).expect("the row was looked up");
        let siblings = self.names.entry(row.parent).or_default();
        siblings.remove(&row.name);
        if siblings.is_empty() {
            self.names.remove(&row.parent);
        }
        row
    }
}

impl<T> Index<Uuid> for Table<T> {
    type Output = Row<T>;

    fn index(&self, id: Uuid) -> &Row<T> {
        &self.rows[&id]
    }
}
