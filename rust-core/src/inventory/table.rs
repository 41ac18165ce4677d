//! A listed collection that our own reads and writes keep current.

use std::collections::{BTreeMap, HashMap};

use uuid::Uuid;

use crate::base::clock::Moment;
use crate::rack::RackError;

/// Every update says how new it is, so a slow list cannot undo a later write.
#[derive(Clone, Debug)]
pub struct Table<T> {
    items: BTreeMap<Uuid, T>,
    /// Items, present or deleted, that are known better than the latest list knows them.
    touched: HashMap<Uuid, Moment>,
    /// When the latest successful list began.
    pub listed: Option<Moment>,
    /// When the first successful list ended.
    pub first_listed: Option<Moment>,
    /// When the latest list ended, and its error if it failed.
    pub tried: Option<Moment>,
    pub error: Option<RackError>,
    /// When the list that is under way began.
    pub listing_since: Option<Moment>,
    /// Goes up whenever an item or the error changes.
    pub revision: u64,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            items: BTreeMap::new(),
            touched: HashMap::new(),
            listed: None,
            first_listed: None,
            tried: None,
            error: None,
            listing_since: None,
            revision: 0,
        }
    }
}

impl<T: Clone + PartialEq> Table<T> {
    pub fn get(&self, id: Uuid) -> Option<&T> {
        self.items.get(&id)
    }

    /// For what is kept beside Oxide's own fields.
    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.items.values_mut()
    }

    pub(super) fn get_mut(&mut self, id: Uuid) -> Option<&mut T> {
        self.items.get_mut(&id)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> + Clone {
        self.items.values()
    }

    pub fn listed_after(&self, moment: Moment) -> bool {
        self.listed.is_some_and(|listed| listed >= moment)
    }

    /// How new our knowledge of one item is.
    pub fn known_as_of(&self, id: Uuid) -> Option<Moment> {
        self.touched.get(&id).copied().max(self.listed)
    }

    /// `as_of` is when a read began, or when a write ended. `None` means the item is gone.
    pub fn update(&mut self, id: Uuid, item: Option<T>, as_of: Moment) {
        if self.known_as_of(id) > Some(as_of) {
            return;
        }
        self.touched.insert(id, as_of);
        self.revision += u64::from(self.items.get(&id) != item.as_ref());
        match item {
            Some(item) => self.items.insert(id, item),
            None => self.items.remove(&id),
        };
    }

    pub fn replace(&mut self, mut items: BTreeMap<Uuid, T>, began: Moment) {
        self.touched.retain(|_, touched| *touched > began);
        for id in self.touched.keys() {
            match self.items.get(id).cloned() {
                Some(newer) => items.insert(*id, newer),
                None => items.remove(id),
            };
        }
        self.revision += u64::from(self.items != items || self.error.is_some());
        self.items = items;
        self.listed = Some(began);
        self.tried = Some(Moment::now());
        self.first_listed = self.first_listed.or(self.tried);
        self.error = None;
        self.listing_since = None;
    }

    pub fn fail(&mut self, error: RackError) -> RackError {
        self.tried = Some(Moment::now());
        self.listing_since = None;
        let error = error.or_earlier(self.error.clone());
        self.revision += u64::from(self.error.as_ref() != Some(&error));
        self.error.insert(error).clone()
    }

    /// The items stay, but count as not yet listed.
    pub fn require_new_list(&mut self) {
        (self.listed, self.tried, self.error, self.listing_since) = (None, None, None, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_list_does_not_undo_later_writes() {
        let [made, deleted, untouched] = [1, 2, 3].map(Uuid::from_u128);
        let mut table = Table::default();
        let began = Moment::now();
        table.update(made, Some("made"), Moment::now());
        table.update(deleted, None, Moment::now());
        table.replace([(deleted, "stale"), (untouched, "listed")].into(), began);
        assert_eq!(table.values().collect::<Vec<_>>(), [&"made", &"listed"]);

        table.replace(BTreeMap::new(), Moment::now());
        table.update(made, Some("a slow read"), began);
        assert_eq!(table.values().count(), 0);
    }
}
