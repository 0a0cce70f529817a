//! What is known of a value before the model runs ([`Fact`]), and what it is when it does ([`Datum`]).

use std::fmt;
use std::sync::Arc;

use surgec_ir::{Array, Dim, ElemType, Tensor};

/// An integer tensor with more elements than this carries no symbolic contents.
pub(crate) const MAX_CONTENTS: usize = 64;

/// A value while the model runs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Datum {
    Tensor(Array),
    Sequence(Vec<Array>),
    /// An optional that is empty. One that is not is its element.
    Absent,
}

impl From<Array> for Datum {
    fn from(array: Array) -> Self {
        Self::Tensor(array)
    }
}

impl Datum {
    /// The array, if this is a tensor.
    pub fn as_array(&self) -> Option<&Array> {
        if let Self::Tensor(array) = self { Some(array) } else { None }
    }
}

/// What is known of a value that is not a tensor.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Container {
    /// `item` holds for every element. `items` has each one, if the length is known.
    Sequence {
        item: Fact,
        items: Option<Vec<Fact>>,
    },
    Optional {
        item: Fact,
        present: Option<bool>,
    },
    /// A map, a sparse tensor or an opaque type, as declared.
    Other(Arc<surgec_ir::Type>),
}

/// What inference has proved about a value. Whatever is missing is unknown. Clones are cheap.
#[derive(Clone, Default)]
pub struct Fact {
    pub(crate) elem: Option<ElemType>,
    pub(crate) shape: Option<Arc<[Dim]>>,
    pub(crate) contents: Option<Arc<[Dim]>>,
    /// The elements of a small float tensor that are computed from sizes and are not all whole: numerator, denominator.
    pub(crate) fractions: Option<Arc<Vec<(Dim, i64)>>>,
    pub(crate) constant: Option<Tensor>,
    pub(crate) container: Option<Arc<Container>>,
}

impl Fact {
    /// A tensor of this type and shape.
    pub fn tensor(elem: impl Into<Option<ElemType>>, shape: impl Into<Arc<[Dim]>>) -> Self {
        Self { elem: elem.into(), shape: Some(shape.into()), ..Self::default() }
    }

    /// A tensor of unknown rank.
    pub fn of_elem(elem: impl Into<Option<ElemType>>) -> Self {
        Self { elem: elem.into(), ..Self::default() }
    }

    /// All there is to know of a constant.
    pub fn of_constant(tensor: &Tensor) -> Self {
        let elem = tensor.elem();
        let tracked = tensor.len() <= MAX_CONTENTS && elem.int_range().is_some() && elem != ElemType::U64;
        let contents = tracked.then(|| tensor.to_vec::<i64>()).flatten();
        Self {
            elem: Some(elem),
            shape: Some(tensor.shape().iter().map(|&size| Dim::from(size)).collect()),
            contents: contents.map(|values| values.into_iter().map(Dim::from).collect()),
            constant: Some(tensor.clone()),
            ..Self::default()
        }
    }

    pub(crate) fn of_datum(datum: &Datum) -> Self {
        let of_array = |array: &Array| Self::of_constant(&array.clone().into());
        match datum {
            Datum::Tensor(array) => of_array(array),
            Datum::Sequence(arrays) => {
                let item = Self::of_elem(arrays.first().map(Array::elem));
                Container::Sequence { item, items: None }.into()
            }
            Datum::Absent => Container::Optional { item: Self::default(), present: Some(false) }.into(),
        }
    }

    /// The element type of a tensor.
    pub fn elem(&self) -> Option<ElemType> {
        self.elem
    }

    /// The dims of a tensor whose rank is known.
    pub fn shape(&self) -> Option<&[Dim]> {
        self.shape.as_deref()
    }

    /// The number of axes.
    pub fn rank(&self) -> Option<usize> {
        Some(self.shape()?.len())
    }

    /// The shape, if every dim is a number.
    pub fn sizes(&self) -> Option<Vec<usize>> {
        self.shape()?.iter().map(|dim| dim.as_size()).collect()
    }

    /// The number of elements.
    pub fn count(&self) -> Option<Dim> {
        Some(self.shape()?.iter().copied().product::<Dim>()).filter(|count| count.is_known())
    }

    /// The bytes that the elements take. Strings have no fixed size.
    pub fn bytes(&self) -> Option<Dim> {
        let bits = self.elem.map(ElemType::bits).filter(|&bits| bits > 0)?;
        let bytes = if bits % 8 == 0 { self.count()? * (bits / 8) } else { (self.count()? * bits).ceil_div(8) };
        bytes.is_known().then_some(bytes)
    }

    /// The elements of a small integer or boolean tensor, as formulas in row-major order. A float tensor has
    /// them too if it holds whole numbers that were computed from sizes.
    pub fn contents(&self) -> Option<&[Dim]> {
        self.contents.as_deref()
    }

    /// The elements of an integer tensor, if each is a number.
    pub fn ints(&self) -> Option<Vec<i64>> {
        match self.contents() {
            Some(contents) => contents.iter().map(|entry| entry.as_int()).collect(),
            None => self.constant().filter(|tensor| tensor.elem().int_range().is_some())?.to_vec(),
        }
    }

    /// The tensor that the value always is. Small results of constants are known before they are folded.
    pub fn constant(&self) -> Option<&Tensor> {
        self.constant.as_ref()
    }

    /// What is known of a value that is not a tensor.
    pub fn container(&self) -> Option<&Container> {
        self.container.as_deref()
    }

    /// The same type and shape, with nothing known of the elements.
    pub fn without_values(&self) -> Self {
        Self { contents: None, fractions: None, constant: None, ..self.clone() }
    }

    /// Whether the two cannot describe one value.
    pub fn contradicts(&self, other: &Self) -> bool {
        let differ = |a: &[Dim], b: &[Dim]| a.len() != b.len() || a.iter().zip(b).any(|(a, &b)| a.differs_from(b));
        self.elem.zip(other.elem).is_some_and(|(a, b)| a != b)
            || self.shape().zip(other.shape()).is_some_and(|(a, b)| differ(a, b))
    }

    /// The fact with each dim and each entry of its contents mapped, in containers too.
    pub(crate) fn map_dims(&self, map: &dyn Fn(Dim) -> Dim) -> Self {
        let each = |dims: &Option<Arc<[Dim]>>| Some(dims.as_ref()?.iter().map(|&dim| map(dim)).collect());
        let container = self.container().map(|container| match container {
            Container::Sequence { item, items } => Container::Sequence {
                item: item.map_dims(map),
                items: items.as_ref().map(|items| items.iter().map(|item| item.map_dims(map)).collect()),
            },
            Container::Optional { item, present } => {
                Container::Optional { item: item.map_dims(map), present: *present }
            }
            other => other.clone(),
        });
        Self {
            shape: each(&self.shape),
            contents: each(&self.contents),
            fractions: None,
            container: container.map(Arc::new),
            ..self.clone()
        }
    }
}

impl From<Container> for Fact {
    fn from(container: Container) -> Self {
        Self { container: Some(Arc::new(container)), ..Self::default() }
    }
}

/// Whether both say the same. Of constants, only that both have one is compared.
impl PartialEq for Fact {
    fn eq(&self, other: &Self) -> bool {
        (self.elem, &self.shape, &self.contents, &self.container, self.constant.is_some())
            == (other.elem, &other.shape, &other.contents, &other.container, other.constant.is_some())
            && self.fractions == other.fractions
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.container(), self.shape()) {
            (Some(Container::Sequence { item, .. }), _) => write!(f, "seq({item})"),
            (Some(Container::Optional { item, .. }), _) => write!(f, "optional({item})"),
            (Some(Container::Other(declared)), _) => declared.fmt(f),
            (None, Some(shape)) => write!(f, "{}{shape:?}", self.elem.map_or("?", ElemType::name)),
            (None, None) => write!(f, "{}[...]", self.elem.map_or("?", ElemType::name)),
        }
    }
}

impl fmt::Debug for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")?;
        self.contents().map_or(Ok(()), |contents| write!(f, " = {contents:?}"))
    }
}
