//! The names of operators. Each is stored once, since a model has few and every pass looks them up for each node.

use std::cmp::Ordering;
use std::fmt;
use std::sync::{LazyLock, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use crate::Text;

/// Which operator a node applies. Clones and comparisons are cheap.
#[derive(Clone)]
pub struct OpName(&'static InternedName);

struct InternedName {
    kind: Box<str>,
    domain_end: usize,
    name_start: usize,
    overload: Text,
    number: u32,
}

/// By domain, name and overload. Names live as long as the process.
type Interner = FxHashMap<(Text, Text, Text), OpName>;

static INTERNER: LazyLock<Mutex<Interner>> = LazyLock::new(Mutex::default);

impl OpName {
    /// An operator of any domain. `overload` tells local functions of one name apart.
    pub fn new(domain: &str, name: &str, overload: impl Into<Text>) -> Self {
        let domain = if domain == "ai.onnx" { "" } else { domain };
        let key = (domain.into(), name.into(), overload.into());
        let mut interner = INTERNER.lock().unwrap_or_else(PoisonError::into_inner);
        let number = interner.len() as u32;
        let intern = |(_, _, overload): &(Text, Text, Text)| {
            let kind: Box<str> = if domain.is_empty() { name.into() } else { format!("{domain}::{name}").into() };
            let domain_end = domain.len();
            let name_start = kind.len() - name.len();
            let overload = overload.clone();
            Self(Box::leak(Box::new(InternedName { kind, domain_end, name_start, overload, number })))
        };
        interner.entry(key).or_insert_with_key(intern).clone()
    }

    /// Domain and name in one: `Conv`, or `com.microsoft::Gelu`. Matching on it cannot confuse two domains.
    #[inline]
    pub fn kind(&self) -> &str {
        &self.0.kind
    }

    /// The domain; empty for the default one.
    pub fn domain(&self) -> &str {
        &self.0.kind[..self.0.domain_end]
    }

    /// The name within the domain.
    pub fn name(&self) -> &str {
        &self.0.kind[self.0.name_start..]
    }

    /// The overload of a local function.
    pub fn overload(&self) -> &Text {
        &self.0.overload
    }

    /// A small number that only this operator has. It differs from process to process, so it must not order anything.
    #[doc(hidden)]
    #[inline]
    pub fn number(&self) -> usize {
        self.0.number as usize
    }
}

impl PartialEq for OpName {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for OpName {}

/// By content, so that a map of operators has one order in every process.
impl std::hash::Hash for OpName {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.kind(), self.overload()).hash(state);
    }
}

impl Ord for OpName {
    fn cmp(&self, other: &Self) -> Ordering {
        let key = |op: &Self| (&op.0.kind, op.0.domain_end, &op.0.overload);
        key(self).cmp(&key(other))
    }
}

impl PartialOrd for OpName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Reads the form that [`OpName::kind`] gives.
impl From<&str> for OpName {
    fn from(kind: &str) -> Self {
        let (domain, name) = kind.split_once("::").unwrap_or(("", kind));
        Self::new(domain, name, "")
    }
}

impl fmt::Display for OpName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Text::from(self.kind()).fmt(f)
    }
}

impl fmt::Debug for OpName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
