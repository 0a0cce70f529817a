//! `--input-shape` and `--dim`.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use surgec_analysis::{Facts, Operators, did_you_mean, is_anonymous_dim, parse_formula};
use surgec_ir::{Extent, Module, Symbol, Text, Type, TypeKind, ValueId};

/// The size of each pinned name.
type PinnedSizes = BTreeMap<Text, i64>;
/// What each name is replaced by.
type Extents = BTreeMap<Text, Extent>;

/// Gives inputs these `shapes`, and named dims these sizes. An empty shape is a scalar, and -1 leaves an axis as it is.
///
/// A name that gets a size has it wherever the model declares that name. It is an error if a pin contradicts an
/// input's declaration, another pin, or a node; the module may be partly pinned then.
pub fn pin_inputs(
    module: &mut Module,
    operators: &Operators,
    shapes: &[(String, Vec<i64>)],
    dims: &[(String, i64)],
) -> Result<()> {
    if shapes.is_empty() && dims.is_empty() {
        return Ok(());
    }
    let before = Facts::infer(module, operators);
    let mut sizes = PinnedSizes::new();
    let mut contradiction = None;
    for (name, size) in dims {
        ensure!(*size >= 0, "the dim `{}` cannot have the size {size}", Text::from(name.as_str()));
        pin_name(&mut sizes, &find_dim(module, name)?, *size)?;
    }
    for (name, shape) in shapes {
        contradiction = contradiction.or(pin_shape(module, find_input(module, name)?, shape, &mut sizes)?);
    }
    let extents = pinned_extents(module, &before, &sizes);
    substitute(module, &extents);
    let after = Facts::infer(module, operators);
    let fault = module.nodes(module.main()).filter(|&node| before.fault(node).is_none()).find_map(|node| {
        Some(format!("{} cannot accept the pinned sizes: {}", module.describe_node(node), after.fault(node)?))
    });
    let causes: Vec<String> = contradiction.into_iter().chain(fault).chain(misfit_default(module, &after)).collect();
    ensure!(causes.is_empty(), "{}", causes.join("; "));
    Ok(())
}

/// Makes the fixed dims of inputs unknown where `shapes` gives others, so that [`pin_inputs`] can replace them. If there
/// is one, the sizes that the model declares further on are stale and go too, and the result is true.
pub fn unfix_dims(module: &mut Module, shapes: &[(String, Vec<i64>)]) -> Result<bool> {
    let mut has_changed = false;
    for (name, shape) in shapes {
        let input = find_input(module, name)?;
        let Some(old) =
            module[input].declared().filter(|old| old.shape().is_some_and(|dims| dims.len() == shape.len()))
        else {
            continue;
        };
        let new = without_sizes(old, |axis, size| shape[axis] >= 0 && shape[axis] != size);
        if new != *old {
            tracing::warn!(
                "the input `{}` was exported as {old}, and now gets the shape {shape:?}",
                module[input].name()
            );
            module.declare(input, Some(new));
            has_changed = true;
        }
    }
    if has_changed {
        forget_inner_sizes(module);
    }
    Ok(has_changed)
}

/// The type with those of its fixed dims unknown that `is_stale` picks, given the axis and the size.
fn without_sizes(declared: &Type, is_stale: impl Fn(usize, i64) -> bool) -> Arc<Type> {
    let mut declared = declared.clone();
    match &mut declared.kind {
        TypeKind::Tensor { shape: Some(dims), .. } => {
            for (axis, dim) in dims.iter_mut().enumerate() {
                if matches!(dim.extent, Extent::Fixed(size @ 0..) if is_stale(axis, size)) {
                    dim.extent = Extent::Unknown;
                }
            }
        }
        TypeKind::Sequence(Some(item)) | TypeKind::Optional(Some(item)) => *item = without_any_size(item),
        _ => {}
    }
    Arc::new(declared)
}

fn without_any_size(declared: &Type) -> Arc<Type> {
    without_sizes(declared, |_, _| true)
}

fn forget_inner_sizes(module: &mut Module) {
    let main = module.main();
    let is_inner =
        |&value: &ValueId| module[value].producer().is_some() || module.graph_of(value).is_some_and(|g| g != main);
    for value in module.values().filter(is_inner).collect::<Vec<_>>() {
        module.declare(value, module[value].declared().map(|old| without_any_size(old)));
    }
    for graph in module.graphs_in(main) {
        for index in 0..module[graph].outputs().len() {
            if let Some(output) = module.output_mut(graph, index) {
                output.declared = output.declared.as_deref().map(without_any_size);
            }
        }
    }
}

/// The candidate of this name, or else the only one that differs from it in spaces and letter case alone.
fn find<T>(name: &str, mut candidates: Vec<(Text, T)>) -> Result<T, String> {
    let loose = |text: &str| text.trim().to_lowercase();
    let near: Vec<_> = (0..candidates.len()).filter(|&at| loose(&candidates[at].0.to_str()) == loose(name)).collect();
    match (candidates.iter().position(|(own, _)| *own == name), &near[..]) {
        (Some(at), _) | (None, &[at]) => Ok(candidates.swap_remove(at).1),
        _ => {
            Err(format!("`{}`{}", Text::from(name), did_you_mean(name, candidates.iter().map(|(own, _)| own.to_str()))))
        }
    }
}

fn inputs(module: &Module) -> impl Iterator<Item = ValueId> {
    module[module.main()].inputs().iter().map(|input| input.value)
}

fn find_input(module: &Module, name: &str) -> Result<ValueId> {
    let candidates = inputs(module).map(|input| (module[input].name().clone(), input));
    find(name, candidates.collect()).or_else(|wrong| bail!("the model has no input {wrong}"))
}

fn find_dim(module: &Module, name: &str) -> Result<Text> {
    let dims = inputs(module).filter_map(|input| module[input].declared()?.shape()).flatten();
    let names: BTreeMap<_, _> =
        dims.filter_map(|dim| name_of(&dim.extent)).map(|own| (own.clone(), own.clone())).collect();
    let hint = if names.is_empty() { "; no dim has a name, so use --input-shape" } else { "" };
    find(name, names.into_iter().collect()).or_else(|wrong| bail!("no input has a dim {wrong}{hint}"))
}

fn name_of(extent: &Extent) -> Option<&Text> {
    if let Extent::Named(name) = extent { Some(name).filter(|name| !is_anonymous_dim(name)) } else { None }
}

fn pin_name(sizes: &mut PinnedSizes, name: &Text, size: i64) -> Result<()> {
    let earlier = *sizes.entry(name.clone()).or_insert(size);
    ensure!(earlier == size, "the dim `{name}` is pinned to both {earlier} and {size}");
    Ok(())
}

/// Declares the shape. If that contradicts the old declaration it says how, so that the graph can have its say too.
fn pin_shape(module: &mut Module, input: ValueId, shape: &[i64], sizes: &mut PinnedSizes) -> Result<Option<String>> {
    let name = module[input].name().clone();
    ensure!(shape.iter().all(|&size| size >= -1), "the input `{name}` cannot have the shape {shape:?}");
    let old = module[input].declared().cloned();
    let old = old.unwrap_or_else(|| Arc::new(TypeKind::Tensor { elem: None, shape: None }.into()));
    let mut new = Type::clone(&old);
    let TypeKind::Tensor { shape: dims, .. } = &mut new.kind else {
        bail!("the input `{name}` is {old}, not a tensor")
    };
    let mut fits = dims.take_if(|dims| dims.len() != shape.len()).is_none();
    let dims = dims.get_or_insert_with(|| vec![Extent::Unknown.into(); shape.len()]);
    for (dim, &size) in dims.iter_mut().zip(shape).filter(|(_, size)| **size >= 0) {
        fits &= !matches!(dim.extent, Extent::Fixed(own) if own >= 0 && own != size);
        name_of(&dim.extent).map_or(Ok(()), |name| pin_name(sizes, name, size))?;
        dim.extent = Extent::Fixed(size);
    }
    module.declare(input, Some(new.into()));
    Ok((!fits).then(|| format!("the input `{name}` is {old}, so it cannot have the shape {shape:?}")))
}

/// What each name becomes. One that is a formula of pinned names follows them, unless it is pinned itself.
fn pinned_extents(module: &Module, facts: &Facts, sizes: &PinnedSizes) -> Extents {
    let lookup =
        |word: &str| Some(sizes.get(&Text::from(word)).map_or(Symbol::named(word).into(), |&size| size.into()));
    let follows = |name: &Text| {
        facts.named_formula(name)?;
        let free = parse_formula(&name.to_str(), &|word| Some(Symbol::named(word).into()))?;
        let pinned = parse_formula(&name.to_str(), &lookup).filter(|&pinned| pinned != free && !pinned.at_most(-1))?;
        Some((name.clone(), pinned.as_int().map_or_else(|| Extent::Named(pinned.to_string().into()), Extent::Fixed)))
    };
    let dims = inputs(module).filter_map(|input| module[input].declared()?.shape()).flatten();
    let formulas = dims.filter_map(|dim| follows(name_of(&dim.extent)?));
    let mut extents: Extents = formulas.collect();
    extents.extend(sizes.iter().map(|(name, &size)| (name.clone(), Extent::Fixed(size))));
    extents
}

/// The type with each pinned name replaced, if it has any.
fn substituted(declared: &Type, extents: &Extents) -> Option<Arc<Type>> {
    let size = |extent: &Extent| extents.get(name_of(extent)?).cloned();
    declared.shape()?.iter().find_map(|dim| size(&dim.extent))?;
    let mut new = declared.clone();
    if let TypeKind::Tensor { shape: Some(dims), .. } = &mut new.kind {
        for dim in dims.iter_mut() {
            dim.extent = size(&dim.extent).unwrap_or_else(|| dim.extent.clone());
        }
    }
    Some(new.into())
}

fn substitute(module: &mut Module, extents: &Extents) {
    let changed = module.values().filter_map(|value| Some((value, substituted(module[value].declared()?, extents)?)));
    for (value, declared) in changed.collect::<Vec<_>>() {
        module.declare(value, Some(declared));
    }
    for graph in module.graphs_in(module.main()) {
        for index in 0..module[graph].outputs().len() {
            if let Some(declared) = module.output_mut(graph, index).and_then(|output| output.declared.as_mut()) {
                *declared = substituted(declared, extents).unwrap_or_else(|| declared.clone());
            }
        }
    }
}

fn misfit_default(module: &Module, facts: &Facts) -> Option<String> {
    module[module.main()].inputs().iter().find_map(|input| {
        let default = input.default.as_ref()?.shape();
        let sizes = facts[input.value].sizes()?;
        let name = module[input.value].name();
        (default != sizes).then(|| format!("the input `{name}` has a default of shape {default:?}, not {sizes:?}"))
    })
}
