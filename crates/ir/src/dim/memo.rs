//! Recent results of operations on formulas. Each layer of a model asks what the one before it did.

use std::cell::RefCell;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::{Dim, Repr};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Operation {
    Add,
    Sub,
    Mul,
    FloorDiv,
    AtLeast,
    IsOneIf,
    Summand,
}

type MemoSlot = Option<((Operation, Repr, Repr), Dim)>;

const SLOTS: usize = 1 << 11;

thread_local! {
    static RECENT: RefCell<Vec<MemoSlot>> = RefCell::new(vec![None; SLOTS]);
}

/// The result of `compute`, which must depend on nothing but the other arguments.
pub(super) fn remembered(operation: Operation, a: Dim, b: Dim, compute: impl FnOnce() -> Dim) -> Dim {
    let key = (operation, a.0, b.0);
    let slot = FxBuildHasher.hash_one(key) as usize % SLOTS;
    RECENT.with_borrow(|recent| recent[slot].filter(|entry| entry.0 == key)).map(|entry| entry.1).unwrap_or_else(|| {
        let result = compute();
        RECENT.with_borrow_mut(|recent| recent[slot] = Some((key, result)));
        result
    })
}

pub(super) fn remembered_truth(operation: Operation, a: Dim, b: Dim, compute: impl FnOnce() -> bool) -> bool {
    remembered(operation, a, b, || i64::from(compute()).into()) == 1
}
