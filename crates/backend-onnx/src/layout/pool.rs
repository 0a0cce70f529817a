use std::borrow::Cow;
use std::io::Write;

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_ir::Text;

/// The names that are taken.
#[derive(Default)]
pub(super) struct Pool<'a> {
    taken: FxHashSet<Cow<'a, [u8]>>,
    /// The last number given to each stem, so that many values of one label take linear time.
    suffixes: FxHashMap<Text, u64>,
}

impl<'a> Pool<'a> {
    pub(super) fn reserve(&mut self, names: usize) {
        self.taken.reserve(names);
    }

    /// Takes a name, unless it is empty or taken.
    pub(super) fn claim(&mut self, name: &'a Text) -> bool {
        !name.is_empty() && self.taken.insert(Cow::Borrowed(name.as_bytes()))
    }

    /// Takes a free name of the form `stem_1`.
    pub(super) fn numbered(&mut self, stem: &[u8]) -> Text {
        let suffix = self.suffixes.entry(stem.into()).or_default();
        loop {
            *suffix += 1;
            let mut name = Vec::with_capacity(stem.len() + 8);
            name.extend_from_slice(stem);
            write!(name, "_{suffix}").expect("a Vec takes any bytes");
            let text = Text::from(&name[..]);
            if self.taken.insert(Cow::Owned(name)) {
                return text;
            }
        }
    }

    pub(super) fn release(&mut self, name: &Text) {
        self.taken.remove(name.as_bytes());
    }
}
