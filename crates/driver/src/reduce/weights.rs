//! The steps that shrink weights: to inputs, else to smaller shapes, and at last to one repeated value.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashSet;
use surgec_analysis::Operators;
use surgec_ir::{Array, AttrValue, ElemType, Extent, Module, Tensor, TypeKind, ValueId};
use surgec_passes::surgery::redeclare;

use super::search::Reducer;
use super::tensors::{runs, static_type};

/// A constant of at most this many elements is left as it is.
const SMALL_ELEMENTS: usize = 64;
/// A size of at most this is left as it is, since the same number may be an axis or a kernel's size.
const SMALL_SIZE: usize = 7;

pub(super) fn shrink(search: &mut Reducer) -> Result<()> {
    make_inputs(search)?;
    shrink_sizes(search)?;
    make_uniform(search)
}

/// The tensor of a constant, or of an input's default.
fn tensor_of(module: &Module, value: ValueId) -> Option<&Tensor> {
    let default = || module[module.main()].inputs().iter().find(|input| input.value == value)?.default.as_ref();
    module[value].constant().or_else(default)
}

fn stored_values(module: &Module) -> impl Iterator<Item = (ValueId, &Tensor)> {
    let is_read = |value: &ValueId| {
        let mut uses = module[*value].uses().iter();
        uses.any(|&site| module.is_within(module.graph_of_use(site), module.main()))
    };
    let is_stored = |value: &ValueId| module[*value].producer().is_none();
    module.values().filter(is_stored).filter(is_read).filter_map(|value| Some((value, tensor_of(module, value)?)))
}

fn weights(module: &Module) -> Vec<ValueId> {
    stored_values(module).filter(|(_, tensor)| tensor.len() > SMALL_ELEMENTS).map(|(value, _)| value).collect()
}

/// Puts `tensor` in the place of a weight, or without one an input.
fn replace(module: &mut Module, weight: ValueId, tensor: Option<Tensor>) -> Option<()> {
    let main = module.main();
    let name = module[weight].name().clone();
    let layout = tensor.as_ref().or(tensor_of(module, weight))?;
    let declared = static_type(layout.elem(), layout.shape());
    let position = module[main].inputs().iter().position(|input| input.value == weight);
    let new = match tensor {
        Some(tensor) if position.is_none() => module.add_constant(name, tensor),
        default => module.add_input(main, name, Some(declared), default),
    };
    module.replace_uses(weight, new).ok()?;
    module.retain_inputs(main, |index| Some(index) != position).ok()
}

/// Replaces as many of `weights` as it can with what `replacement` makes of each.
fn replace_most(search: &mut Reducer, weights: Vec<ValueId>, replacement: fn(&Tensor) -> Option<Tensor>) -> Result<()> {
    let module = search.best().clone();
    search.minimize(weights.clone(), |kept, _| {
        let kept: FxHashSet<&ValueId> = kept.iter().collect();
        let mut candidate = module.clone();
        for &weight in weights.iter().filter(|weight| !kept.contains(weight)) {
            replace(&mut candidate, weight, replacement(tensor_of(&module, weight)?))?;
        }
        Some(candidate)
    })
}

fn make_inputs(search: &mut Reducer) -> Result<()> {
    let module = search.best();
    // On other indices the model might not run.
    let is_data = |&weight: &ValueId| tensor_of(module, weight).is_some_and(|tensor| !is_index_type(tensor.elem()));
    replace_most(search, weights(module).into_iter().filter(is_data).collect(), |_| None)
}

fn is_index_type(elem: ElemType) -> bool {
    matches!(elem, ElemType::I32 | ElemType::I64)
}

/// The file stays as large, but compresses to nothing and gives no trained value away.
fn make_uniform(search: &mut Reducer) -> Result<()> {
    replace_most(search, weights(search.best()), |tensor| {
        let number = if is_index_type(tensor.elem()) { 0i64 } else { 1 };
        let element = Array::from_values(tensor.elem(), &[], vec![number]).ok();
        element.and_then(|element| Tensor::splat(&element, tensor.shape()).ok()).or_else(|| Some(tensor.clone()))
    })
}

/// Shrinks each size that a weight has, wherever it occurs. Halving all at once keeps sums and products of sizes right.
fn shrink_sizes(search: &mut Reducer) -> Result<()> {
    if large_sizes(search.best()).is_empty() {
        return Ok(());
    }
    let must_run = runs(search.best(), search.operators());
    let attempt = |search: &mut Reducer, resize: &dyn Fn(usize) -> usize| {
        let candidate = resized(search.best(), search.operators(), resize);
        let candidate = candidate.filter(|candidate| !must_run || runs(candidate, search.operators()));
        candidate.map_or(Ok(false), |candidate| search.attempt(candidate))
    };
    for size in large_sizes(search.best()).into_iter().rev() {
        for smaller in [1, 2, 4] {
            let is_left = large_sizes(search.best()).contains(&size);
            if !is_left || attempt(search, &|own| if own == size { smaller } else { own })? {
                break;
            }
        }
    }
    // All even sizes are halved together, or else one of them, until nothing shrinks.
    'halving: loop {
        let even: BTreeSet<usize> = large_sizes(search.best()).into_iter().filter(|size| size % 2 == 0).collect();
        let alone = even.iter().rev().map(|&size| BTreeSet::from([size]));
        for group in std::iter::once(even.clone()).chain(alone).filter(|group| !group.is_empty()) {
            if attempt(search, &|own| if group.contains(&own) { own / 2 } else { own })? {
                continue 'halving;
            }
        }
        return Ok(());
    }
}

/// The sizes of the weights' axes that are worth shrinking.
fn large_sizes(module: &Module) -> BTreeSet<usize> {
    let tensors = weights(module).into_iter().filter_map(|weight| tensor_of(module, weight));
    tensors.flat_map(|tensor| tensor.shape().iter().copied()).filter(|&size| size > SMALL_SIZE).collect()
}

/// The model with other sizes in its inputs, its weights, its lists of sizes and its counts of groups.
fn resized(source: &Module, operators: &Operators, resize: &dyn Fn(usize) -> usize) -> Option<Module> {
    let resize_int = |size: i64| usize::try_from(size).map_or(size, |size| resize(size) as i64);
    let mut module = source.clone();
    for input in source[source.main()].inputs() {
        let mut declared = source[input.value].declared()?.clone();
        if let TypeKind::Tensor { shape: Some(shape), .. } = &mut Arc::make_mut(&mut declared).kind {
            for dim in shape {
                if let Extent::Fixed(size) = &mut dim.extent {
                    *size = resize_int(*size);
                }
            }
        }
        module.declare(input.value, Some(declared));
    }
    for (value, tensor) in stored_values(source) {
        let shape: Vec<usize> = tensor.shape().iter().map(|&size| resize(size)).collect();
        let array = if shape != tensor.shape() {
            let corner = |array: Array, (axis, &size): (usize, &usize)| array.sliced(axis, 0..size);
            shape.iter().enumerate().try_fold(tensor.load().ok()?, corner).ok()?
        } else if tensor.elem() == ElemType::I64 && tensor.len() <= SMALL_SIZE {
            Array::new(&shape, tensor.to_vec::<i64>()?.into_iter().map(resize_int).collect())
        } else {
            continue;
        };
        replace(&mut module, value, Some(array.into()))?;
    }
    for node in source.walk(source.main()) {
        if let Some(groups) = source[node].int("group") {
            module.set_attr(node, "group", Some(AttrValue::from(resize_int(groups)))).ok()?;
        }
    }
    let is_sound = redeclare(&mut module, operators).faults().next().is_none();
    is_sound.then_some(module)
}
