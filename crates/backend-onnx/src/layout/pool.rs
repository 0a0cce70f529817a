use std::borrow::Cow;
use std::io::Write;
use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_ir::{Module, Text};

/// The labels of a module, past and present, that look like numbered names. They are gathered when first needed.
pub(super) struct Labels<'a> {
    module: &'a Module,
    numbered: OnceLock<FxHashSet<Box<[u8]>>>,
}

impl<'a> Labels<'a> {
    pub(super) fn of(module: &'a Module) -> Self {
        Self { module, numbered: OnceLock::new() }
    }

    fn contains(&self, name: &[u8]) -> bool {
        let gather =
            || self.module.labels().filter_map(|label| numbered_part(label.as_bytes())).map(Box::from).collect();
        self.numbered.get_or_init(gather).contains(name)
    }
}

/// `Mul_1`, of that label and of `Mul_1_rev2`, which is what a rewrite calls the tensor once it has changed it.
fn numbered_part(label: &[u8]) -> Option<&[u8]> {
    let digits = label.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let head = &label[..label.len() - digits];
    head.strip_suffix(b"_rev").or(head.ends_with(b"_").then_some(label)).filter(|_| digits > 0)
}

/// The names that are taken.
#[derive(Default)]
pub(super) struct Pool<'a> {
    taken: FxHashSet<Cow<'a, [u8]>>,
    /// The last number given to each stem, so that many values of one label take linear time.
    suffixes: FxHashMap<Text, u64>,
    /// Labels that a numbered name must not repeat, even if their tensors are gone.
    labels: Option<&'a Labels<'a>>,
}

impl<'a> Pool<'a> {
    pub(super) fn avoiding(labels: &'a Labels<'a>) -> Self {
        Self { labels: Some(labels), ..Self::default() }
    }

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
            if !self.labels.is_some_and(|labels| labels.contains(&name)) && self.taken.insert(Cow::Owned(name)) {
                return text;
            }
        }
    }

    pub(super) fn release(&mut self, name: &Text) {
        self.taken.remove(name.as_bytes());
    }
}
