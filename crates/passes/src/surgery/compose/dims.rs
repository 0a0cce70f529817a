//! The named dims of a model and its guest. One name means one size, so the guest's names are first set apart from the
//! model's, and then replaced wherever a connection shows what they are.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use surgec_analysis::{Facts, is_anonymous_dim};
use surgec_ir::{Dim, Extent, Module, Text, Type, TypeKind, ValueId};

/// A value that feeds what was an input.
pub(super) struct Link {
    pub(super) value: ValueId,
    /// That input, in words.
    pub(super) input: String,
    pub(super) declared: Option<Arc<Type>>,
    pub(super) is_read_by_guest: bool,
}

fn name_of(extent: &Extent) -> Option<&Text> {
    if let Extent::Named(name) = extent { Some(name).filter(|name| !is_anonymous_dim(name)) } else { None }
}

fn names_in<'a>(types: impl Iterator<Item = &'a Arc<Type>>) -> BTreeSet<Text> {
    let dims = types.filter_map(|declared| declared.shape()).flatten();
    dims.filter_map(|dim| name_of(&dim.extent)).cloned().collect()
}

fn input_dims(module: &Module) -> BTreeSet<Text> {
    names_in(module[module.main()].inputs().iter().filter_map(|input| module[input.value].declared()))
}

fn all_dims(module: &Module) -> BTreeSet<Text> {
    let outputs = module[module.main()].outputs().iter().filter_map(|output| output.declared.as_ref());
    names_in(module.values().filter_map(|value| module[value].declared()).chain(outputs))
}

/// Renames the guest's dims that the model has too, and gives each old name with the new one.
pub(super) fn set_apart(guest: &mut Module, model: &Module) -> Vec<(Text, Text)> {
    let (own, others) = (all_dims(guest), all_dims(model));
    let is_free = |name: &Text| !own.contains(name) && !others.contains(name);
    let renamed = own.intersection(&others).filter_map(|old| {
        let new = (2..).map(|number| Text::from(format!("{}_{number}", old.to_str()))).find(is_free)?;
        Some((old.clone(), new))
    });
    let renamed: Vec<(Text, Text)> = renamed.collect();
    substitute(guest, &renamed.iter().map(|(old, new)| (old.clone(), Extent::Named(new.clone()))).collect());
    renamed
}

/// Those of the renamed dims that an input of the model has.
pub(super) fn still_apart(model: &Module, renamed: Vec<(Text, Text)>) -> impl Iterator<Item = (Text, Text)> + use<> {
    let present = input_dims(model);
    renamed.into_iter().filter(move |(_, new)| present.contains(new))
}

/// Fails if a value does not fit the input that it feeds. Else gives the dims at its two ends one name or size, and
/// tells of each dim of an input that is fixed by that.
pub(super) fn connect(model: &mut Module, facts: &Facts, links: &[Link]) -> Result<Vec<String>> {
    let named: Vec<(Text, Dim)> =
        input_dims(model).into_iter().filter_map(|name| facts.input_dim(&name).map(|dim| (name, dim))).collect();
    let mut substitutes: BTreeMap<Text, Extent> = BTreeMap::new();
    let mut remarks = Vec::new();
    for link in links {
        let Some(declared) = link.declared.as_deref() else { continue };
        let fact = &facts[link.value];
        let misfit = || format!("{} is {declared}, but {} is {fact}", link.input, model.describe_value(link.value));
        let is_tensor = matches!(declared.kind, TypeKind::Tensor { .. });
        let same_elem = declared.elem().zip(fact.elem()).is_none_or(|(wanted, given)| wanted == given);
        ensure!(same_elem && (!is_tensor || fact.container().is_none()), misfit());
        let Some((wanted, given)) = declared.shape().zip(fact.shape()) else { continue };
        ensure!(wanted.len() == given.len(), misfit());
        for (wanted, &given) in wanted.iter().map(|dim| &dim.extent).zip(given) {
            let given_name = named.iter().find(|(_, dim)| *dim == given && given.as_int().is_none()).map(|own| &own.0);
            let equation = match (wanted, name_of(wanted), given_name) {
                (&Extent::Fixed(size @ 0..), _, name) => {
                    ensure!(!given.differs_from(size), misfit());
                    remarks
                        .extend(name.map(|name| format!("The dim `{name}` is now {size}, as {} needs.", link.input)));
                    name.map(|name| (name, wanted.clone()))
                }
                // The model's name lasts.
                (_, Some(own), Some(name)) if link.is_read_by_guest => Some((own, Extent::Named(name.clone()))),
                (_, Some(own), Some(name)) => Some((name, Extent::Named(own.clone()))),
                (_, Some(own), None) => given.as_int().map(|size| (own, Extent::Fixed(size))),
                _ => None,
            };
            if let Some((name, extent)) = equation {
                ensure!(equate(&mut substitutes, name, &extent), "{}, and another size elsewhere", misfit());
            }
        }
    }
    let resolved = substitutes.keys().map(|name| (name.clone(), resolve(&substitutes, Extent::Named(name.clone()))));
    substitute(model, &resolved.collect());
    Ok(remarks)
}

fn resolve(substitutes: &BTreeMap<Text, Extent>, mut extent: Extent) -> Extent {
    while let Some(next) = name_of(&extent).and_then(|name| substitutes.get(name)) {
        extent = next.clone();
    }
    extent
}

/// Notes that a name means `extent`. It is false if that makes two different numbers equal.
fn equate(substitutes: &mut BTreeMap<Text, Extent>, name: &Text, extent: &Extent) -> bool {
    match (resolve(substitutes, Extent::Named(name.clone())), resolve(substitutes, extent.clone())) {
        (first, second) if first == second => true,
        (Extent::Named(name), other) | (other, Extent::Named(name)) => substitutes.insert(name, other).is_none(),
        _ => false,
    }
}

/// Replaces names wherever a module declares them.
fn substitute(module: &mut Module, substitutes: &BTreeMap<Text, Extent>) {
    let substituted = |declared: &Type| {
        let new = |extent: &Extent| substitutes.get(name_of(extent)?);
        declared.shape()?.iter().find_map(|dim| new(&dim.extent))?;
        let mut declared = declared.clone();
        if let TypeKind::Tensor { shape: Some(dims), .. } = &mut declared.kind {
            dims.iter_mut().for_each(|dim| dim.extent = new(&dim.extent).unwrap_or(&dim.extent).clone());
        }
        Some(Arc::new(declared))
    };
    let changed = module.values().filter_map(|value| Some((value, substituted(module[value].declared()?)?)));
    for (value, declared) in changed.collect::<Vec<_>>() {
        module.declare(value, Some(declared));
    }
    for graph in module.graphs_in(module.main()) {
        for index in 0..module[graph].outputs().len() {
            if let Some(declared) = module.output_mut(graph, index).and_then(|output| output.declared.as_mut()) {
                *declared = substituted(declared).unwrap_or_else(|| declared.clone());
            }
        }
    }
}
