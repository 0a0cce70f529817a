//! The declared types of what surgery adds or changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use surgec_analysis::{Container, Fact, Facts, Operators, SymbolNames, did_you_mean};
use surgec_ir::{DeclaredDim, Dim, ElemType, Extent, Module, NodeId, Text, Type, TypeKind, ValueId, limits};

use crate::shapes::Declarer;

/// Reads a tensor type such as `float[N,3,?]`. Without brackets it is a scalar, as in ONNX's text syntax.
pub fn parse_type(text: &str) -> Result<Arc<Type>> {
    let shown = Text::from(text);
    let (elem, dims) = text.trim().split_once('[').unwrap_or((text, "]"));
    let dims = dims.strip_suffix(']').with_context(|| format!("`{shown}` is no type such as float[N,3]"))?;
    let Some(elem) = ElemType::from_name(elem) else {
        let hint = did_you_mean(elem, ElemType::ALL.iter().map(|elem| elem.name()));
        bail!("`{shown}` does not start with an element type{hint}");
    };
    let extent = |dim: &str| match dim.parse::<i64>() {
        Ok(size @ 0..) => Ok(Extent::Fixed(size)),
        _ if dim == "?" || dim == "-1" => Ok(Extent::Unknown),
        _ if dim.starts_with(|first: char| first.is_alphabetic() || first == '_') => Ok(Extent::Named(dim.into())),
        _ => bail!("in `{shown}`, each dim must be a size, a name or `?`, with commas between them"),
    };
    let shape: Vec<_> = dims.trim().split_terminator(',').map(str::trim).map(extent).collect::<Result<_>>()?;
    ensure!(shape.len() <= limits::RANK, "`{shown}` has more than {} axes", limits::RANK);
    Ok(Arc::new(Type::tensor(elem, shape)))
}

/// The types of values, as far as they are inferred or declared.
pub fn types_of(module: &Module, facts: &Facts, values: &[ValueId]) -> Vec<Option<Arc<Type>>> {
    let names = SymbolNames::new(module, facts);
    let declarer = Declarer::new(facts, &names);
    values.iter().map(|&value| declarer.type_of(&facts[value]).or_else(|| module[value].declared().cloned())).collect()
}

/// The types that the user gives to new inputs and outputs.
#[derive(Default)]
pub(super) struct GivenTypes(BTreeMap<String, Arc<Type>>);

impl GivenTypes {
    /// Fails if `types` has a tensor that is not among `names`.
    pub(super) fn read(types: &BTreeMap<String, String>, names: &[String]) -> Result<Self> {
        if let Some(stray) = types.keys().find(|&typed| !names.iter().any(|name| name.trim() == typed.trim())) {
            let hint = did_you_mean(stray, names);
            bail!("`types` names `{}`, which is no new input or output{hint}", stray.escape_debug());
        }
        let parsed = types.iter().map(|(name, text)| Ok((name.trim().to_owned(), parse_type(text)?)));
        parsed.collect::<Result<_>>().map(Self)
    }

    pub(super) fn of(&self, name: &str) -> Option<Arc<Type>> {
        self.0.get(name.trim()).cloned()
    }
}

/// Whether inference has proved that a value does not have this type.
pub(super) fn contradicts(declared: &Type, fact: &Fact) -> bool {
    let differs =
        |(own, dim): (&DeclaredDim, &Dim)| matches!(own.extent, Extent::Fixed(size) if dim.differs_from(size));
    let shapes = declared.shape().zip(fact.shape());
    fact.container().is_some()
        || is_stale(declared, fact)
        || shapes.is_some_and(|(own, dims)| own.len() != dims.len() || own.iter().zip(dims).any(differs))
}

/// Brings the declarations up to date after an edit, since runtimes refuse stale ones, and gives the new facts.
pub fn redeclare(module: &mut Module, operators: &Operators) -> Facts {
    let facts = Facts::infer_cautiously(module, operators);
    let names = SymbolNames::new(module, &facts);
    let mut declarer = Declarer::new(&facts, &names);
    for graph in module.graphs_in(module.main()) {
        let is_inferred =
            |&node: &NodeId| operators.of(module, node).is_some() || module.function(module[node].op()).is_some();
        let computed = module.nodes(graph).filter(is_inferred).flat_map(|node| module[node].outputs()).flatten();
        let passed = module[graph].inputs().iter().map(|input| &input.value).filter(|_| graph != module.main());
        let declared = computed.chain(passed).copied().filter(|&value| module[value].declared().is_some());
        for value in declared.collect::<Vec<_>>() {
            module.declare(value, declarer.intermediate(&facts[value], module[value].declared()));
        }
        for index in 0..module[graph].outputs().len() {
            let Some(output) = module.output_mut(graph, index) else { continue };
            let fact = &facts[output.value()];
            output.declared.take_if(|old| is_stale(old, fact));
            output.declared = declarer.boundary(fact, output.declared.as_ref());
        }
    }
    if facts.has_disputes() { Facts::infer(module, operators) } else { facts }
}

/// Whether an output's declaration must be made afresh. Only that of a plain tensor can have its dims mended.
fn is_stale(declared: &Type, fact: &Fact) -> bool {
    match (&declared.kind, fact.container()) {
        (TypeKind::Sequence(Some(old)), Some(Container::Sequence { item, .. }))
        | (TypeKind::Optional(Some(old)), Some(Container::Optional { item, .. })) => {
            let differs = |(old, new): (&DeclaredDim, &Dim)| matches!(old.extent, Extent::Fixed(size) if *new != size);
            let shapes = old.shape().zip(item.shape());
            is_stale(old, item)
                || shapes.is_some_and(|(old, new)| old.len() != new.len() || old.iter().zip(new).any(differs))
        }
        _ => declared.elem().zip(fact.elem()).is_some_and(|(old, new)| old != new),
    }
}
