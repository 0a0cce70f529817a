//! `--typed-input`.

use anyhow::{Context, ensure};
use surgec_ir::{ElemType, Module, Text};
use surgec_passes::surgery::{find_inputs, freeze_to_numbers};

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
        let input = find_inputs(module, &[&self.name])?[0];
        let shown = Text::from(self.name.as_str());
        let own = module[input].declared().and_then(|declared| declared.elem());
        if let Some((own, given)) = own.zip(self.elem).filter(|(own, given)| own != given) {
            // onnx-tool knows only f32 and int32, so its command lines use them for every float and integer type.
            ensure!(own.is_float() == given.is_float(), "the input `{shown}` holds {own}, not {given}");
            tracing::warn!("the input `{shown}` holds {own}, not {given}, and keeps that type");
        }
        let Some((values, elem)) = self.values.as_deref().zip(own.or(self.elem)) else {
            return Ok(Some((self.name.clone(), self.shape.clone())));
        };
        let frozen = self.sizes(values.len()).and_then(|sizes| freeze_to_numbers(module, input, elem, &sizes, values));
        frozen.map(|()| None).with_context(|| format!("the input `{shown}`"))
    }

    fn sizes(&self, count: usize) -> anyhow::Result<Vec<usize>> {
        let known =
            self.shape.iter().filter_map(|&size| usize::try_from(size).ok()).fold(1usize, usize::saturating_mul);
        let sizes: Vec<usize> =
            self.shape.iter().map(|&size| size.try_into().unwrap_or(count / known.max(1))).collect();
        ensure!(
            surgec_ir::element_count(&sizes) == Some(count),
            "{count} values do not fill the shape {:?}",
            self.shape
        );
        Ok(sizes)
    }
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
