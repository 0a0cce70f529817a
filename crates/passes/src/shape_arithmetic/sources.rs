//! Where each symbolic number can be read, among the values that the sweep has passed.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{Dim, ElemType, Origin, Position, Symbol, ValueId};

/// Only the first few holders of a number are kept, so that a look-up takes constant time.
const MOST_HOLDERS: usize = 8;

/// Values by a key, in the order in which they were met.
struct Holders<K>(FxHashMap<K, SmallVec<[ValueId; 2]>>);

impl<K> Default for Holders<K> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Hash + Eq> Holders<K> {
    fn add(&mut self, key: K, value: ValueId, at: NodeRef) {
        let holders = self.0.entry(key).or_default();
        let module = at.view().module();
        if !holders.contains(&value) {
            let in_scope =
                |held: ValueId| module.graph_of(held).is_some_and(|home| module.is_within(at.node().graph(), home));
            holders.retain(|held| !matches!(module[*held].origin(), Origin::Removed) && in_scope(*held));
            holders.extend((holders.len() < MOST_HOLDERS).then_some(value));
        }
    }

    fn visible<'a>(&self, key: K, at: NodeRef<'a>) -> impl Iterator<Item = ValueRef<'a>> {
        let holders = self.0.get(&key).into_iter().flatten().map(move |&value| at.view().value(value));
        holders.filter(move |value| at.view().module().is_visible(value.id(), Position::Before(at.id())))
    }
}

/// The entries of a value, if they are formulas and not all numbers.
pub(super) fn symbolic_contents(value: ValueRef<'_>) -> Option<&[Dim]> {
    value.fact().contents().filter(|_| value.constant().is_none())
}

#[derive(Default)]
pub(super) struct Sources {
    /// By a hash of the type, the shape and the contents.
    equal: Holders<u64>,
    /// Vectors of 64-bit integers, by each entry.
    vectors: Holders<Dim>,
    /// Tensors whose shape may be read, by each dim.
    tensors: Holders<Dim>,
    /// The first formulas met that hold a symbol.
    formulas: FxHashMap<Symbol, SmallVec<[Dim; 2]>>,
    has_inputs: bool,
}

impl Sources {
    pub(super) fn note(&mut self, node: NodeRef) {
        let view = node.view();
        let module = node.view().module();
        if !std::mem::replace(&mut self.has_inputs, true) {
            for input in module[module.main()].inputs().iter().map(|input| view.value(input.value)) {
                self.note_tensor(input, node);
                self.note_contents(input, node);
            }
        }
        // A Shape of any other tensor would be a second reader, which keeps its producer from fusing.
        if let Some(input) = node.input(0).filter(|_| node.kind() == "Shape") {
            self.note_tensor(input, node);
        }
        for output in node.outputs() {
            self.note_contents(output, node);
        }
    }

    fn note_tensor(&mut self, tensor: ValueRef, at: NodeRef) {
        for &dim in tensor.shape().unwrap_or_default().iter().filter(|dim| dim.as_int().is_none()) {
            self.tensors.add(dim, tensor.id(), at);
            self.note_formula(dim);
        }
    }

    fn note_contents(&mut self, value: ValueRef, at: NodeRef) {
        let Some((contents, shape)) = symbolic_contents(value).zip(value.shape()) else { return };
        self.equal.add(FxBuildHasher.hash_one((value.elem(), shape, contents)), value.id(), at);
        for &entry in contents.iter().filter(|entry| entry.as_int().is_none() && value.elem() == Some(ElemType::I64)) {
            self.note_formula(entry);
            if shape.len() == 1 {
                self.vectors.add(entry, value.id(), at);
            }
        }
    }

    fn note_formula(&mut self, formula: Dim) {
        if let Some(&symbol) = formula.symbols().first() {
            let known = self.formulas.entry(symbol).or_default();
            known.extend((known.len() < MOST_HOLDERS && !known.contains(&formula)).then_some(formula));
        }
    }

    /// A value that `at` can read, with this type, shape and contents.
    pub(super) fn equal<'a>(
        &self,
        at: NodeRef<'a>,
        elem: ElemType,
        shape: &[Dim],
        contents: &[Dim],
    ) -> Option<ValueRef<'a>> {
        let wanted = (Some(elem), shape, contents);
        let mut holders = self.equal.visible(FxBuildHasher.hash_one(wanted), at);
        holders.find(|value| {
            (value.elem(), value.shape(), value.fact().contents()) == (wanted.0, Some(shape), Some(contents))
        })
    }

    pub(super) fn vectors_with<'a>(&self, entry: Dim, at: NodeRef<'a>) -> impl Iterator<Item = ValueRef<'a>> {
        self.vectors.visible(entry, at)
    }

    pub(super) fn tensors_with<'a>(&self, dim: Dim, at: NodeRef<'a>) -> impl Iterator<Item = ValueRef<'a>> {
        self.tensors.visible(dim, at)
    }

    /// Other formulas from which this one may follow in one step.
    pub(super) fn relatives(&self, formula: Dim) -> impl Iterator<Item = Dim> {
        let known = formula.symbols().first().and_then(|symbol| self.formulas.get(symbol));
        known.into_iter().flatten().copied().filter(move |&other| other != formula && other.size() <= formula.size())
    }
}
