//! Changes to a model's inputs and outputs that the command line asks for: `--typed-input` and `--add-output`.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use surgec_analysis::{Facts, Operators, did_you_mean};
use surgec_ir::{Array, ElemType, Extent, Module, Text, Type, TypeKind, ValueId};

/// An input as `NAME:TYPE:SHAPE[:VALUES]` describes it. The type may be left out where there are no values.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TypedInput {
    name: String,
    elem: Option<ElemType>,
    /// -1 leaves an axis as it is, or takes its size from the number of values.
    shape: Vec<i64>,
    values: Option<Vec<String>>,
}

impl std::str::FromStr for TypedInput {
    type Err = String;

    /// A name may hold colons, so the fields are found from the end.
    fn from_str(text: &str) -> Result<Self, String> {
        let fields: Vec<&str> = text.split(':').collect();
        let elem_at = |at: usize| Some((at, ElemType::from_name(fields[at])?));
        let typed = (1..fields.len() - 1).rev().take(2).find_map(elem_at);
        let (name_end, shape_at) = typed.map_or((fields.len() - 1, fields.len() - 1), |(at, _)| (at, at + 1));
        let shape = list(fields[shape_at]).into_iter().map(|size| size.parse().ok().filter(|&size| size >= -1));
        let shape = shape.collect::<Option<_>>().filter(|_| name_end > 0);
        Ok(Self {
            name: fields[..name_end].join(":").trim().into(),
            elem: typed.map(|(_, elem)| elem),
            shape: shape.ok_or("write it as NAME:TYPE:SHAPE[:VALUES], such as src:f32:1x3x224x224")?,
            values: fields.get(shape_at + 1).map(|values| list(values)),
        })
    }
}

fn list(text: &str) -> Vec<String> {
    let text = text.trim().trim_start_matches('[').trim_end_matches(']');
    if text.is_empty() { Vec::new() } else { text.split(['x', 'X', ',']).map(|entry| entry.trim().into()).collect() }
}

impl TypedInput {
    /// Makes the input a constant if it has values. If not, gives the shape that it is to be pinned to.
    pub(crate) fn apply(&self, module: &mut Module) -> anyhow::Result<Option<(String, Vec<i64>)>> {
        let (main, shown) = (module.main(), Text::from(self.name.as_str()));
        let inputs: Vec<ValueId> = module[main].inputs().iter().map(|input| input.value).collect();
        let Some(position) = inputs.iter().position(|&input| *module[input].name() == shown) else {
            let hint = did_you_mean(&self.name, inputs.iter().map(|&input| module[input].name().to_str()));
            bail!("the model has no input `{shown}`{hint}");
        };
        let declared = module[inputs[position]].declared().cloned();
        let own = declared.as_deref().and_then(Type::elem);
        if let Some((own, given)) = own.zip(self.elem).filter(|(own, given)| own != given) {
            // onnx-tool knows only f32 and int32, so its command lines use them for every float and integer type.
            ensure!(own.is_float() == given.is_float(), "the input `{shown}` holds {own}, not {given}");
            tracing::warn!("the input `{shown}` holds {own}, not {given}, and keeps that type");
        }
        let Some((values, elem)) = self.values.as_deref().zip(own.or(self.elem)) else {
            return Ok(Some((self.name.clone(), self.shape.clone())));
        };
        let array = self.sizes(values.len(), declared.as_deref()).and_then(|sizes| parse_values(values, elem, &sizes));
        let constant = module.add_constant(&shown, array.with_context(|| format!("the input `{shown}`"))?);
        module.replace_uses(inputs[position], constant)?;
        module.retain_inputs(main, |index| index != position)?;
        Ok(None)
    }

    fn sizes(&self, count: usize, declared: Option<&Type>) -> anyhow::Result<Vec<usize>> {
        let known =
            self.shape.iter().filter_map(|&size| usize::try_from(size).ok()).fold(1usize, usize::saturating_mul);
        let mut sizes: Vec<usize> =
            self.shape.iter().map(|&size| size.try_into().unwrap_or(count / known.max(1))).collect();
        ensure!(
            surgec_ir::element_count(&sizes) == Some(count),
            "{count} values do not fill the shape {:?}",
            self.shape
        );
        let Some((declared, dims)) = declared.and_then(|declared| Some((declared, declared.shape()?))) else {
            return Ok(sizes);
        };
        if dims.is_empty() && count == 1 {
            sizes.clear();
        }
        let differs = |(dim, &size): (&surgec_ir::DeclaredDim, &usize)| matches!(dim.extent, Extent::Fixed(own @ 0..) if own != size as i64);
        let fits = dims.len() == sizes.len() && !dims.iter().zip(&sizes).any(differs);
        ensure!(fits, "it is {declared}, so it cannot have the shape {sizes:?}");
        Ok(sizes)
    }
}

fn parse_values(values: &[String], elem: ElemType, sizes: &[usize]) -> anyhow::Result<Array> {
    let wrong = |value: &String| format!("`{}` is no {elem}", value.escape_debug());
    let Some((least, most)) = elem.int_range() else {
        let floats = values.iter().map(|value| value.parse::<f64>().with_context(|| wrong(value)));
        return Ok(Array::from_values(elem, sizes, floats.collect::<anyhow::Result<_>>()?)?);
    };
    let int = |value: &String| value.parse::<i64>().ok().filter(|&int| (least..=most).contains(&int.into()));
    let ints = values.iter().map(|value| int(value).with_context(|| wrong(value)));
    Ok(Array::from_values(elem, sizes, ints.collect::<anyhow::Result<_>>()?)?)
}

/// Makes tensors of the main graph outputs too, with the types that inference gives them.
pub(crate) fn add_outputs(module: &mut Module, operators: &Operators, names: &[String]) -> anyhow::Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let (main, facts) = (module.main(), Facts::infer(module, operators));
    let is_visible = |&value: &ValueId| module.graph_of(value).is_none_or(|graph| graph == main);
    let mut values: std::collections::BTreeMap<Text, ValueId> =
        module.values().filter(is_visible).map(|value| (module[value].name().clone(), value)).collect();
    let mut outputs: rustc_hash::FxHashSet<Text> =
        module[main].outputs().iter().map(|output| output.name.clone()).collect();
    for name in names.iter().map(|name| Text::from(name.trim())).filter(|name| outputs.insert(name.clone())) {
        let Some(value) = values.remove(&name) else {
            let hint = did_you_mean(&name.to_str(), values.keys().map(Text::to_str));
            bail!("the main graph has no tensor `{name}`{hint}");
        };
        let extent = |dim: &surgec_ir::Dim| dim.as_int().map_or(Extent::Unknown, Extent::Fixed).into();
        let shape = facts[value].shape().map(|dims| dims.iter().map(extent).collect());
        let inferred = facts[value].elem().map(|elem| Arc::new(TypeKind::Tensor { elem: Some(elem), shape }.into()));
        module.add_output(main, name, value)?.declared = inferred.or_else(|| module[value].declared().cloned());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_found_from_the_end() {
        let input = |name: &str, elem, shape: &[i64], values: Option<&[&str]>| {
            let values = values.map(|values| values.iter().map(|&value| value.into()).collect());
            Ok(TypedInput { name: name.into(), elem, shape: shape.into(), values })
        };
        assert_eq!("in:0:F32: 1X3 ".parse(), input("in:0", Some(ElemType::F32), &[1, 3], None));
        assert_eq!("f32:int32:-1:4x-2".parse(), input("f32", Some(ElemType::I32), &[-1], Some(&["4", "-2"])));
        assert_eq!("rate:i64::8000".parse(), input("rate", Some(ElemType::I64), &[], Some(&["8000"])));
        assert_eq!("in:0:1x3".parse(), input("in:0", None, &[1, 3], None));
        assert!("x".parse::<TypedInput>().is_err() && "x:f32:1xa".parse::<TypedInput>().is_err());
    }
}
