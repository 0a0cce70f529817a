//! From facts to the types that a model declares.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use surgec_analysis::{Container, Fact, Facts, SymbolNames, is_anonymous_dim};
use surgec_ir::{DeclaredDim, Dim, ElemType, Extent, Type, TypeKind};

type DeclaredShape = Option<Arc<Type>>;

/// Makes declarations of facts.
pub(crate) struct Declarer<'a> {
    facts: &'a Facts,
    names: &'a SymbolNames,
    formulas: bool,
    /// Most values of a large model share a few types.
    shared: FxHashMap<(ElemType, Option<&'a [Dim]>), Arc<Type>>,
}

impl<'a> Declarer<'a> {
    pub(crate) fn new(facts: &'a Facts, names: &'a SymbolNames) -> Self {
        Self { facts, names, formulas: true, shared: FxHashMap::default() }
    }

    /// Whether a dynamic dim is declared by its formula, or has no name.
    pub(super) fn with_formulas(self, formulas: bool) -> Self {
        Self { formulas, ..self }
    }

    /// The type of a value inside a graph. The old shape may be stale, so only the element type and denotations last.
    pub(crate) fn intermediate(&mut self, fact: &'a Fact, old: Option<&Arc<Type>>) -> DeclaredShape {
        let is_tensor = old.is_none_or(|old| matches!(old.kind, TypeKind::Tensor { .. }));
        let Some(elem) = fact.elem().or_else(|| old?.elem()).filter(|_| fact.container().is_none()) else {
            return self.type_of(fact).or_else(|| old.filter(|_| !is_tensor).cloned());
        };
        let new = match self.shared.get(&(elem, fact.shape())) {
            Some(known) => known.clone(),
            None => Arc::new(self.tensor_type(elem, fact)),
        };
        self.shared.entry((elem, fact.shape())).or_insert_with(|| new.clone());
        match old.filter(|old| has_denotations(old)) {
            Some(old) => Some(merged(&new, old, &|_, _| false)),
            None => Some(new),
        }
    }

    /// The type of an output, or of a body's input. What the model says stays unless inference knows better.
    pub(crate) fn boundary(&self, fact: &Fact, old: Option<&Arc<Type>>) -> DeclaredShape {
        let Some(old) = old else { return self.type_of(fact) };
        let TypeKind::Tensor { elem, shape } = &old.kind else { return Some(old.clone()) };
        let agrees = fact.container().is_none() && (elem.is_none() || fact.elem().is_none_or(|own| Some(own) == *elem));
        match (elem.or(fact.elem()).filter(|_| agrees), fact.shape()) {
            (Some(elem), Some(dims)) => {
                Some(merged(&self.tensor_type(elem, fact), old, &|axis, extent| self.keeps(extent, dims[axis])))
            }
            (Some(elem), None) if shape.is_none() => Some(merged(&self.tensor_type(elem, fact), old, &|_, _| false)),
            _ => Some(old.clone()),
        }
    }

    /// Whether a declared size is at least as good as the inferred one, and not contradicted by it.
    fn keeps(&self, declared: &Extent, dim: Dim) -> bool {
        let generated = || dim.symbols().iter().filter(|symbol| symbol.source().is_some());
        match declared {
            Extent::Fixed(_) if self.facts.is_disputed(dim) => false,
            Extent::Fixed(size) => {
                *size >= 0 && !dim.differs_from(*size) && generated().any(|&symbol| !self.facts.is_input_size(symbol))
            }
            Extent::Named(name) => match self.facts.input_dim(name) {
                Some(named) if named == dim => true,
                Some(named) if named.differs_from(dim) => false,
                None if is_anonymous_dim(name) || SymbolNames::is_generated(name) => false,
                _ => generated().next().is_some(),
            },
            Extent::Unknown => false,
        }
    }

    fn tensor_type(&self, elem: ElemType, fact: &Fact) -> Type {
        let extent = |&dim: &Dim| match dim.as_int() {
            Some(size) => Extent::Fixed(size),
            None if self.facts.is_disputed(dim) => Extent::Unknown,
            None if self.formulas && dim.is_known() => Extent::Named(self.names.declared_formula(dim).into()),
            None => Extent::Unknown,
        };
        let shape = fact.shape().map(|shape| shape.iter().map(extent).map(DeclaredDim::from).collect());
        TypeKind::Tensor { elem: Some(elem), shape }.into()
    }

    /// The whole type, if every element type in it is known.
    pub(crate) fn type_of(&self, fact: &Fact) -> DeclaredShape {
        Some(Arc::new(match fact.container() {
            None => self.tensor_type(fact.elem()?, fact),
            Some(Container::Sequence { item, .. }) => TypeKind::Sequence(Some(self.type_of(item)?)).into(),
            Some(Container::Optional { item, .. }) => TypeKind::Optional(Some(self.type_of(item)?)).into(),
            Some(Container::Other(declared)) => return Some(declared.clone()),
            Some(_) => return None,
        }))
    }
}

fn has_denotations(declared: &Type) -> bool {
    !declared.denotation.is_empty() || declared.shape().unwrap_or_default().iter().any(|dim| !dim.denotation.is_empty())
}

/// `new` with the denotations of `old`, and with the sizes of `old` that `keeps` picks.
fn merged(new: &Type, old: &Type, keeps: &dyn Fn(usize, &Extent) -> bool) -> Arc<Type> {
    let mut merged = new.clone();
    merged.denotation = old.denotation.clone();
    if let (TypeKind::Tensor { shape: Some(dims), .. }, Some(old)) = (&mut merged.kind, old.shape())
        && dims.len() == old.len()
    {
        for (axis, (dim, old)) in dims.iter_mut().zip(old).enumerate() {
            dim.denotation = old.denotation.clone();
            if keeps(axis, &old.extent) {
                dim.extent = old.extent.clone();
            }
        }
    }
    Arc::new(merged)
}
