//! What is known of a value before the model runs ([`Fact`]), and what it is when it does ([`Datum`]).

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use surgec_ir::{Array, Dim, ElemType, Extent, Tensor, Text, Type, TypeKind, limits};

use crate::recent::Recent;

/// An integer tensor with more elements than this carries no symbolic contents.
pub(crate) const MAX_CONTENTS: usize = 64;
/// A longer sequence has no fact for each element.
pub(crate) const MAX_ITEMS: usize = 1024;

/// Whether small constants of this type have contents.
pub(crate) fn has_contents(elem: ElemType) -> bool {
    elem.int_range().is_some() && elem != ElemType::U64
}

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

    /// The tensor, or the items of the sequence.
    pub(crate) fn arrays(&self) -> &[Array] {
        match self {
            Self::Tensor(array) => std::slice::from_ref(array),
            Self::Sequence(items) => items,
            Self::Absent => &[],
        }
    }

    /// Whether it has no element but NaNs and infinities, and would thus agree with almost anything.
    #[doc(hidden)]
    pub fn is_blank(&self) -> bool {
        let has_no_number = |array: &Array| match array.as_slice::<f32>() {
            Some(values) => !values.iter().any(|value| value.is_finite()),
            None => array.values::<f64>().is_ok_and(|values| !values.iter().any(|value| value.is_finite())),
        };
        self.arrays().iter().all(|array| array.is_empty() || (array.elem().is_float() && has_no_number(array)))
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
    Other(Arc<Type>),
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
    /// Whether no element is 0, however many there are.
    pub(crate) has_no_zero: bool,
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
        let tracked = tensor.len() <= MAX_CONTENTS && has_contents(elem);
        let contents = tracked.then(|| tensor.to_vec::<i64>()).flatten();
        Self {
            elem: Some(elem),
            shape: Some(tensor.shape().iter().map(|&size| Dim::from(size)).collect()),
            contents: contents.map(|values| values.into_iter().map(Dim::from).collect()),
            constant: tensor.may_be_read().then(|| tensor.clone()),
            ..Self::default()
        }
    }

    /// The fact that a declared type gives. `named` says what a named dim is, given its axis unless it is in a container.
    pub(crate) fn of_type(declared: &Type, named: &mut dyn FnMut(&Text, Option<u32>) -> Dim) -> Self {
        let mut inner = |item: &Option<Arc<Type>>| {
            item.as_ref().map_or_else(Self::default, |item| Self::of_type(item, &mut |name, _| named(name, None)))
        };
        match &declared.kind {
            TypeKind::Tensor { elem, shape: Some(shape) } if shape.len() <= limits::RANK => {
                let dims = shape.iter().zip(0..).map(|(dim, axis)| match &dim.extent {
                    Extent::Fixed(size) if *size >= 0 => Dim::from(*size),
                    Extent::Named(name) => named(name, Some(axis)),
                    _ => Dim::UNKNOWN,
                });
                Self::tensor(*elem, dims.collect::<Vec<_>>())
            }
            TypeKind::Tensor { elem, .. } => Self::of_elem(*elem),
            TypeKind::Sequence(item) => Container::Sequence { item: inner(item), items: None }.into(),
            TypeKind::Optional(item) => Container::Optional { item: inner(item), present: None }.into(),
            _ => Container::Other(declared.clone().into()).into(),
        }
    }

    /// A sequence of exactly these elements.
    pub(crate) fn sequence_of(elem: Option<ElemType>, items: Vec<Self>) -> Self {
        let any = items.iter().cloned().reduce(|any, item| any.either(&item)).unwrap_or_default();
        Container::Sequence { item: Self { elem, ..any }, items: (items.len() <= MAX_ITEMS).then_some(items) }.into()
    }

    /// The same fact, with a shape whose memory it shares with recent ones. For facts that are stored.
    pub(crate) fn compact(mut self) -> Self {
        thread_local! {
            static SHAPES: RefCell<Recent<[Dim]>> = const { RefCell::new(Recent::new()) };
        }
        let is_own = |shape: &mut Arc<[Dim]>| Arc::strong_count(shape) == 1;
        if let Some(shape) = self.shape.take_if(is_own) {
            self.shape = Some(SHAPES.with_borrow_mut(|recent| recent.share(shape)));
        }
        self
    }

    /// The same fact with this as its element, if it has exactly one.
    pub(crate) fn holding(self, element: Dim) -> Self {
        Self { contents: (self.small_count(1) == Some(1)).then(|| [element].into()), ..self }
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

    /// The number of elements, if it is a number up to `limit`. It builds no formula.
    pub(crate) fn small_count(&self, limit: usize) -> Option<usize> {
        let count = self.shape()?.iter().try_fold(1usize, |count, dim| count.checked_mul(dim.as_size()?));
        count.filter(|&count| count <= limit)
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
    #[doc(hidden)]
    pub fn container(&self) -> Option<&Container> {
        self.container.as_deref()
    }

    /// The element of an optional. Anything else is its own.
    pub(crate) fn unwrapped(&self) -> &Self {
        if let Some(Container::Optional { item, .. }) = self.container() { item } else { self }
    }

    /// What holds for each tensor in a container. A tensor is its own.
    pub(crate) fn innermost(&self) -> &Self {
        match self.container() {
            Some(Container::Sequence { item, .. } | Container::Optional { item, .. }) => item.innermost(),
            _ => self,
        }
    }

    /// The same type and shape, with nothing known of the elements.
    #[doc(hidden)]
    pub fn without_values(&self) -> Self {
        let container = self.map_items(&Self::without_values);
        Self { elem: self.elem, shape: self.shape.clone(), container, ..Self::default() }
    }

    /// What holds for a value that one of the two describes.
    pub(crate) fn either(&self, other: &Self) -> Self {
        if self.container.is_some() || other.container.is_some() {
            return self.either_container(other).map_or_else(Self::default, Self::from);
        }
        let common = |a: Option<&[Dim]>, b: Option<&[Dim]>| {
            let (a, b) = a.zip(b).filter(|(a, b)| a.len() == b.len())?;
            Some(a.iter().zip(b).map(|(&a, &b)| if a == b { a } else { Dim::UNKNOWN }).collect::<Arc<[Dim]>>())
        };
        let alike = self.elem == other.elem && self.shape() == other.shape();
        Self {
            elem: self.elem.filter(|_| self.elem == other.elem),
            shape: common(self.shape(), other.shape()),
            contents: alike.then(|| common(self.contents(), other.contents())).flatten(),
            ..Self::default()
        }
    }

    fn either_container(&self, other: &Self) -> Option<Container> {
        use Container::{Optional, Other, Sequence};
        Some(match (self.container(), other.container()) {
            (Some(Sequence { item: a, items: each_a }), Some(Sequence { item: b, items: each_b })) => {
                let pairs = each_a.as_ref().zip(each_b.as_ref()).filter(|(a, b)| a.len() == b.len());
                let item = match (each_a.as_deref(), each_b.as_deref()) {
                    (Some([]), _) => b.clone(),
                    (_, Some([])) => a.clone(),
                    _ => a.either(b),
                };
                Sequence { item, items: pairs.map(|(a, b)| a.iter().zip(b).map(|(a, b)| a.either(b)).collect()) }
            }
            (Some(Optional { item: a, present: in_a }), Some(Optional { item: b, present: in_b })) => {
                Optional { item: a.either(b), present: in_a.filter(|_| in_a == in_b) }
            }
            (Some(Optional { .. }), _) | (_, Some(Optional { .. })) => {
                Optional { item: self.unwrapped().either(other.unwrapped()), present: None }
            }
            (Some(Other(a)), Some(Other(b))) if a == b => Other(a.clone()),
            _ => return None,
        })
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
        Self {
            shape: each(&self.shape),
            contents: each(&self.contents),
            fractions: None,
            container: self.map_items(&|item| item.map_dims(map)),
            ..self.clone()
        }
    }

    fn map_items(&self, map: &dyn Fn(&Self) -> Self) -> Option<Arc<Container>> {
        Some(Arc::new(match self.container()? {
            Container::Sequence { item, items } => {
                Container::Sequence { item: map(item), items: items.as_ref().map(|all| all.iter().map(map).collect()) }
            }
            Container::Optional { item, present } => Container::Optional { item: map(item), present: *present },
            other => other.clone(),
        }))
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
        let same = |a: Option<&[Dim]>, b: Option<&[Dim]>| {
            let alike = |(a, b): (&Dim, &Dim)| a == b || !(a.is_known() || b.is_known());
            a.map(<[Dim]>::len) == b.map(<[Dim]>::len)
                && a.unwrap_or_default().iter().zip(b.unwrap_or_default()).all(alike)
        };
        (self.elem, &self.container, self.constant.is_some())
            == (other.elem, &other.container, other.constant.is_some())
            && same(self.shape(), other.shape())
            && same(self.contents(), other.contents())
            && (&self.fractions, self.has_no_zero) == (&other.fractions, other.has_no_zero)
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
