//! From the types that a model declares to facts.

use rustc_hash::FxHashMap;
use surgec_ir::{Dim, Module, Symbol, Text, Type, Use, ValueId};

use crate::fact::Fact;

/// Words that a formula cannot use as a name.
const RESERVED: &str = "False None True and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda max min nonlocal not or pass raise return try while with yield";

fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !RESERVED.split_whitespace().any(|word| word == name)
}

/// Whether a dim's name is one of the ways to say "unknown". Two such dims need not be equal.
pub fn is_anonymous_dim(name: &Text) -> bool {
    matches!(name.to_str().trim(), "" | "?" | "-1" | "None")
}

/// The dim that each name among the inputs' dims stands for.
pub(super) type InputDims = FxHashMap<Text, Dim>;

/// The facts of the main graph's inputs. Dims of one name share a symbol.
pub(super) fn input_facts(module: &Module) -> (Vec<Fact>, InputDims) {
    let mut dims = InputDims::default();
    let facts = module[module.main()].inputs().iter().map(|input| {
        let mut symbol = |name: &Text, axis: Option<u32>| {
            let symbol = match (name.to_str(), axis) {
                _ if is_anonymous_dim(name) => return Dim::UNKNOWN,
                (plain, Some(_)) if is_identifier(&plain) => Symbol::named(&plain),
                (_, Some(axis)) => Symbol::Size(input.value, axis),
                (_, None) => return Dim::UNKNOWN,
            };
            *dims.entry(name.clone()).or_insert_with(|| symbol.into())
        };
        module[input.value].declared().map_or_else(Fact::default, |declared| Fact::of_type(declared, &mut symbol))
    });
    (facts.collect(), dims)
}

/// The type that the model gives a value, in `value_info` or as an output of its own graph. What a body declares of an
/// outer value holds only when that body runs.
fn declaration(module: &Module, value: ValueId) -> Option<&Type> {
    let as_outputs = module[value].uses().iter().filter_map(|site| match *site {
        Use::Output(graph, index) if module.graph_of(value) == Some(graph) => {
            module[graph].outputs()[index as usize].declared.as_deref()
        }
        _ => None,
    });
    let mut all = module[value].declared().map(|declared| &**declared).into_iter().chain(as_outputs);
    all.clone().find(|declared| declared.shape().is_some()).or_else(|| all.next())
}

/// What the model declares of a value. Of named dims, only the inputs' mean something.
pub(super) fn declared_fact(module: &Module, value: ValueId, dims: &InputDims) -> Fact {
    let mut named = |name: &Text, axis: Option<u32>| *axis.and(dims.get(name)).unwrap_or(&Dim::UNKNOWN);
    declaration(module, value).map_or_else(Fact::default, |declared| Fact::of_type(declared, &mut named))
}
