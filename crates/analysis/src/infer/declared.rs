//! From the types that a model declares to facts.

use rustc_hash::FxHashMap;
use surgec_ir::{Dim, Extent, Module, Symbol, Text, Type, TypeKind};

use crate::fact::{Container, Fact};

/// Words that a formula cannot use as a name.
const RESERVED: &str = "False None True and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda max min nonlocal not or pass raise return try while with yield";

fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !RESERVED.split_whitespace().any(|word| word == name)
}

/// The facts of the main graph's inputs. Dims of one name share a symbol; `-1`, `?` and nameless ones never do.
pub(super) fn input_facts(module: &Module) -> Vec<Fact> {
    let mut spelled: FxHashMap<Text, Dim> = FxHashMap::default();
    let facts = module[module.main()].inputs().iter().map(|input| {
        let mut symbol = |name: &Text, axis: u32| match name.to_str().trim() {
            "" | "?" | "-1" | "None" => Dim::UNKNOWN,
            plain if is_identifier(plain) && name == plain => Symbol::named(plain).into(),
            _ => *spelled.entry(name.clone()).or_insert_with(|| Symbol::Size(input.value, axis).into()),
        };
        module[input.value].declared().map_or_else(Fact::default, |declared| fact_of(declared, &mut symbol))
    });
    facts.collect()
}

/// The fact that a declared type gives, with `named` saying what a named axis of a plain tensor is.
pub(super) fn fact_of(declared: &Type, named: &mut dyn FnMut(&Text, u32) -> Dim) -> Fact {
    let inner = |item: &Option<std::sync::Arc<Type>>| item.as_ref().map(|item| fact_of(item, &mut |_, _| Dim::UNKNOWN));
    match &declared.kind {
        TypeKind::Tensor { elem, shape: Some(shape) } if shape.len() <= surgec_ir::limits::RANK => {
            let dims = shape.iter().zip(0..).map(|(dim, axis)| match &dim.extent {
                Extent::Fixed(size) if *size >= 0 => Dim::from(*size),
                Extent::Named(name) => named(name, axis),
                _ => Dim::UNKNOWN,
            });
            Fact::tensor(*elem, dims.collect::<Vec<_>>())
        }
        TypeKind::Tensor { elem, .. } => Fact::of_elem(*elem),
        TypeKind::Sequence(item) => Container::Sequence { item: inner(item).unwrap_or_default(), items: None }.into(),
        TypeKind::Optional(item) => Container::Optional { item: inner(item).unwrap_or_default(), present: None }.into(),
        _ => Container::Other(declared.clone().into()).into(),
    }
}
