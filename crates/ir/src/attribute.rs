//! Attributes of nodes.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::{ElemType, GraphId, Tensor, Text, Type};

/// The value of an attribute. Equality is by bits, so that it never merges `0.0` with `-0.0`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum AttrValue {
    Int(i64),
    Float(f32),
    Text(Text),
    /// Dense or sparse.
    Tensor(Tensor),
    Graph(GraphId),
    Type(Arc<Type>),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Texts(Vec<Text>),
    Tensors(Vec<Tensor>),
    Graphs(Vec<GraphId>),
    Types(Vec<Arc<Type>>),
    /// Inside a function: the caller's attribute `name`. `kind` is ONNX's `AttributeType` code.
    Reference {
        name: Text,
        kind: i32,
    },
    /// An encoded `AttributeProto` of a kind that is not modelled, written back as it came.
    #[doc(hidden)]
    Opaque(Arc<[u8]>),
}

impl PartialEq for AttrValue {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Tensor(a), Self::Tensor(b)) => a.same_as(b),
            (Self::Graph(a), Self::Graph(b)) => a == b,
            (Self::Type(a), Self::Type(b)) => a == b,
            (Self::Ints(a), Self::Ints(b)) => a == b,
            (Self::Floats(a), Self::Floats(b)) => a.iter().map(|x| x.to_bits()).eq(b.iter().map(|x| x.to_bits())),
            (Self::Texts(a), Self::Texts(b)) => a == b,
            (Self::Tensors(a), Self::Tensors(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.same_as(b)),
            (Self::Graphs(a), Self::Graphs(b)) => a == b,
            (Self::Types(a), Self::Types(b)) => a == b,
            (Self::Reference { name: a, .. }, Self::Reference { name: b, .. }) => a == b,
            (Self::Opaque(a), Self::Opaque(b)) => a == b,
            _ => false,
        }
    }
}

impl Hash for AttrValue {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Int(value) => value.hash(state),
            Self::Float(value) => value.to_bits().hash(state),
            Self::Text(value) => value.hash(state),
            Self::Ints(values) => values.hash(state),
            Self::Tensor(tensor) => tensor.fingerprint().hash(state),
            _ => std::mem::discriminant(self).hash(state),
        }
    }
}

macro_rules! attr_from {
    ($($from:ty => |$value:ident| $made:expr;)*) => {
        $(impl From<$from> for AttrValue {
            fn from($value: $from) -> Self {
                $made
            }
        })*
    };
}

attr_from! {
    i64 => |value| Self::Int(value);
    i32 => |value| Self::Int(value.into());
    usize => |value| Self::Int(value as i64);
    bool => |value| Self::Int(value.into());
    ElemType => |value| Self::Int(value.code());
    f32 => |value| Self::Float(value);
    &str => |value| Self::Text(value.into());
    Tensor => |value| Self::Tensor(value);
    Vec<i64> => |value| Self::Ints(value);
    &[i64] => |value| Self::Ints(value.to_vec());
    Vec<usize> => |value| Self::Ints(value.iter().map(|&entry| entry as i64).collect());
    Vec<f32> => |value| Self::Floats(value);
}

impl<const N: usize> From<[i64; N]> for AttrValue {
    fn from(value: [i64; N]) -> Self {
        Self::Ints(value.to_vec())
    }
}

/// One named attribute.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attribute {
    pub name: Text,
    pub value: AttrValue,
    pub doc: Option<Box<Text>>,
}

impl Attribute {
    /// An attribute without a doc string.
    pub fn new(name: impl Into<Text>, value: impl Into<AttrValue>) -> Self {
        Self { name: name.into(), value: value.into(), doc: None }
    }
}

/// A node's attributes, in the file's order. A typed getter gives `None` for a missing or differently typed one.
#[derive(Clone, Debug, Default)]
pub struct Attributes(Vec<Attribute>);

macro_rules! getters {
    ($($(#[$doc:meta])* $getter:ident -> $result:ty: $variant:ident($value:ident) => $got:expr;)*) => {
        $($(#[$doc])*
        pub fn $getter(&self, name: &str) -> Option<$result> {
            match self.attr(name)? {
                AttrValue::$variant($value) => $got,
                _ => None,
            }
        })*
    };
}

impl Attributes {
    /// The attribute of this name.
    pub fn attr(&self, name: &str) -> Option<&AttrValue> {
        self.0.iter().find(|attribute| attribute.name == name).map(|attribute| &attribute.value)
    }

    getters! {
        /// An integer attribute.
        int -> i64: Int(value) => Some(*value);
        /// A float attribute.
        float -> f32: Float(value) => Some(*value);
        /// A string attribute that is UTF-8.
        text -> &str: Text(value) => str::from_utf8(value.as_bytes()).ok();
        /// A tensor attribute.
        tensor -> &Tensor: Tensor(value) => Some(value);
        /// A graph attribute.
        body -> GraphId: Graph(value) => Some(*value);
        /// A list of integers.
        ints -> &[i64]: Ints(values) => Some(values);
        /// A list of floats.
        floats -> &[f32]: Floats(values) => Some(values);
        /// A list of strings.
        texts -> &[Text]: Texts(values) => Some(values);
    }

    /// Whether an integer attribute is present and not 0.
    pub fn flag(&self, name: &str) -> bool {
        self.int(name).is_some_and(|value| value != 0)
    }

    /// Every attribute.
    pub fn all_attrs(&self) -> &[Attribute] {
        &self.0
    }

    /// The graphs that the attributes hold.
    pub fn bodies(&self) -> impl Iterator<Item = GraphId> + '_ {
        self.0.iter().flat_map(|attribute| {
            match &attribute.value {
                AttrValue::Graph(body) => std::slice::from_ref(body),
                AttrValue::Graphs(bodies) => bodies,
                _ => &[],
            }
            .iter()
            .copied()
        })
    }

    /// Adds an attribute, or replaces its value.
    pub fn set(&mut self, name: impl Into<Text>, value: impl Into<AttrValue>) {
        let new = Attribute::new(name, value);
        match self.0.iter_mut().find(|attribute| attribute.name == new.name) {
            Some(attribute) => attribute.value = new.value,
            None => self.0.push(new),
        }
    }

    /// Removes an attribute if it is there.
    pub fn remove(&mut self, name: &str) {
        self.0.retain(|attribute| attribute.name != name);
    }

    /// These attributes with each reference replaced by what `caller` gives for it, or dropped if it gives nothing.
    #[doc(hidden)]
    pub fn bound(&self, caller: &Attributes) -> Attributes {
        let bind = |attribute: &Attribute| match &attribute.value {
            AttrValue::Reference { name, .. } => {
                Some(Attribute { value: caller.attr(&name.to_str())?.clone(), ..attribute.clone() })
            }
            _ => Some(attribute.clone()),
        };
        self.0.iter().filter_map(bind).collect()
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut AttrValue> {
        self.0.iter_mut().map(|attribute| &mut attribute.value)
    }
}

/// Order and doc strings do not count.
impl PartialEq for Attributes {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len()
            && self.0.iter().all(|a| other.0.iter().any(|b| a.name == b.name && a.value == b.value))
    }
}

impl Hash for Attributes {
    fn hash<H: Hasher>(&self, state: &mut H) {
        use std::hash::BuildHasher;
        let each = self.0.iter().map(|a| rustc_hash::FxBuildHasher.hash_one((&a.name, &a.value)));
        state.write_u64(each.fold(0, u64::wrapping_add));
    }
}

impl FromIterator<Attribute> for Attributes {
    fn from_iter<I: IntoIterator<Item = Attribute>>(attributes: I) -> Self {
        Self(attributes.into_iter().collect())
    }
}
