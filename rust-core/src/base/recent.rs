//! A set whose members expire.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use super::clock::Moment;

#[derive(Clone, Debug)]
pub struct Recent<T>(HashMap<T, Moment>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Eq + Hash> Recent<T> {
    pub fn contains<Q: Eq + Hash + ?Sized>(&self, member: &Q) -> bool
    where
        T: Borrow<Q>,
    {
        self.0.get(member).is_some_and(|&expiry| expiry > Moment::now())
    }

    /// Expired members are dropped only when the map is full, so that an insert costs the same at any size.
    pub fn insert(&mut self, member: T, lasts: Duration) {
        let now = Moment::now();
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, expiry| *expiry > now);
            self.0.reserve(self.0.len());
        }
        self.0.insert(member, now.plus(lasts));
    }

    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        self.0.retain(|member, _| keep(member));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn expired_members_do_not_pile_up() {
        let mut recent = Recent::default();
        for member in 0..1_000 {
            recent.insert(member, Duration::from_secs(10));
            tokio::time::advance(Duration::from_secs(1)).await;
        }
        assert!(recent.contains(&995) && !recent.contains(&985));
        assert!(recent.0.len() < 100, "{}", recent.0.len());
    }
}
