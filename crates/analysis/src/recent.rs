//! Sharing of equal values. A model has few distinct shapes and formulas, but each of its nodes has some.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

const SLOTS: usize = 256;

/// The latest values, by their hash.
pub(crate) struct Recent<T: ?Sized>([Option<Arc<T>>; SLOTS]);

impl<T: ?Sized + Hash + PartialEq> Recent<T> {
    pub(crate) const fn new() -> Self {
        Self([const { None }; SLOTS])
    }

    /// A recent value that is equal to this one, or else this one.
    pub(crate) fn share(&mut self, value: Arc<T>) -> Arc<T> {
        let slot = &mut self.0[rustc_hash::FxBuildHasher.hash_one(&value) as usize % SLOTS];
        slot.take_if(|known| **known != *value);
        slot.get_or_insert(value).clone()
    }
}
