//! Inferred facts against the tensors of a real run.

use rustc_hash::FxHashMap;
use surgec_analysis::{Datum, Fact, Facts};
use surgec_ir::{Array, Dim, Module, Symbol, ValueId};

use crate::expectation::{run, values};
use crate::generate::Sample;

/// Runs a model, and fails if any tensor is not what inference says. `inspect` sees each computed tensor.
pub(crate) fn run_checking(
    module: &Module,
    facts: &Facts,
    sample: &Sample,
    inspect: &mut dyn FnMut(ValueId, &Array),
) -> Result<Vec<Array>, String> {
    if let Some((node, cause)) = facts.faults().find(|&(node, _)| module[node].graph() == module.main()) {
        return Err(format!("inference says that {} cannot run: {cause}", module.describe_node(node)));
    }
    let mut sizes = sample.dims.iter().map(|&(name, size)| (Symbol::named(name), size as i64)).collect();
    let mut fault = None;
    let mut observe = |value: ValueId, datum: &mut Datum| {
        datum.as_array().into_iter().for_each(|array| inspect(value, array));
        if let Some(array) =
            datum.as_array().filter(|array| fault.is_none() && !holds(module, value, &facts[value], array, &mut sizes))
        {
            let (name, fact) = (module.describe_value(value), &facts[value]);
            let head: Vec<f64> = values(array).into_iter().take(8).collect();
            fault = Some(format!(
                "inference says {name} is {fact} {:?}, but it is {}{:?} {head:?}",
                fact.contents(),
                array.elem(),
                array.shape()
            ));
        }
    };
    for (input, datum) in module[module.main()].inputs().iter().zip(sample.inputs.iter().flatten()) {
        observe(input.value, &mut datum.clone());
    }
    let outputs = run(module, sample, &mut observe);
    fault.map_or(outputs, Err)
}

/// A generated symbol gets its size where it is first seen. In a body, which may run again, that is only at its source.
fn holds(module: &Module, value: ValueId, fact: &Fact, array: &Array, sizes: &mut FxHashMap<Symbol, i64>) -> bool {
    let mut agree = |dims: &[Dim], actual: Vec<f64>| {
        dims.len() == actual.len()
            && dims.iter().zip(actual).all(|(dim, actual)| {
                let is_inner = |source| module.graph_of(source) != Some(module.main());
                match dim.as_symbol().map(|symbol| (symbol, symbol.source())) {
                    Some((symbol, Some(source))) if source == value && is_inner(source) => {
                        _ = sizes.insert(symbol, actual as i64)
                    }
                    Some((symbol, source)) if !source.is_some_and(is_inner) => {
                        _ = sizes.entry(symbol).or_insert(actual as i64)
                    }
                    _ => {}
                }
                dim.evaluate(&|symbol| sizes.get(&symbol).copied()).is_none_or(|size| size as f64 == actual)
            })
    };
    fact.elem().is_none_or(|elem| elem == array.elem())
        && fact.shape().is_none_or(|dims| agree(dims, array.shape().iter().map(|&size| size as f64).collect()))
        && fact.contents().is_none_or(|dims| agree(dims, values(array)))
}
