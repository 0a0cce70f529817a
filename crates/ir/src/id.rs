//! Entity ids, and tables keyed by them.

use std::marker::PhantomData;
use std::num::NonZeroU32;

macro_rules! entity_id {
    ($(#[$doc:meta])* $id:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $id(NonZeroU32);

        impl $id {
            /// The position in the arena. Ids are never reused.
            #[inline]
            pub fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }

        impl From<$id> for usize {
            #[inline]
            fn from(id: $id) -> usize {
                id.index()
            }
        }

        impl std::fmt::Debug for $id {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}{}", $prefix, self.index())
            }
        }

        // The default behaviour's ids take 16 bytes.
        impl id_arena::ArenaBehavior for Compact<$id> {
            type Id = $id;

            #[inline]
            fn new_id(_: u32, index: usize) -> $id {
                $id(u32::try_from(index + 1).ok().and_then(NonZeroU32::new).expect("memory ends before ids do"))
            }

            #[inline]
            fn index(id: $id) -> usize {
                id.index()
            }

            #[inline]
            fn arena_id(_: $id) -> u32 {
                0
            }

            fn new_arena_id() -> u32 {
                0
            }
        }
    };
}

entity_id!(
    /// A node of a module.
    NodeId, "n"
);
entity_id!(
    /// A value of a module: an input, a constant or a node's output.
    ValueId, "v"
);
entity_id!(
    /// The main graph of a module, a body or a local function.
    GraphId, "g"
);

#[derive(Clone, Debug)]
pub(crate) struct Compact<Id>(PhantomData<Id>);

pub(crate) type Arena<T, Id> = id_arena::Arena<T, Compact<Id>>;

/// Extra facts about entities. An entity without an entry has the default one.
#[derive(Clone, Debug)]
pub struct SideTable<Id, T> {
    entries: Vec<T>,
    default: T,
    key: PhantomData<Id>,
}

impl<Id, T: Default> Default for SideTable<Id, T> {
    fn default() -> Self {
        Self { entries: Vec::new(), default: T::default(), key: PhantomData }
    }
}

impl<Id: Into<usize>, T> std::ops::Index<Id> for SideTable<Id, T> {
    type Output = T;

    fn index(&self, id: Id) -> &T {
        self.entries.get(id.into()).unwrap_or(&self.default)
    }
}

impl<Id: Into<usize>, T: Default> std::ops::IndexMut<Id> for SideTable<Id, T> {
    fn index_mut(&mut self, id: Id) -> &mut T {
        let index = id.into();
        if index >= self.entries.len() {
            self.entries.resize_with(index + 1, T::default);
        }
        &mut self.entries[index]
    }
}
