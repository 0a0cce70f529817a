//! Carrying out a plan. Any choice of units gives a valid graph.

use std::sync::Arc;

use surgec_ir::{
    Array, AttrValue, ElemType, Module, NewNode, Origin, Position, SideTable, Text, Type, TypeKind, Use, ValueId,
};

use super::forms::Half;
use super::plan::WEIGHT_BYTES;
use super::units::{Reader, Unit, Units};

/// Converts the units for which `plan` holds, and gives the number of Casts that it added.
pub(super) fn convert(module: &mut Module, units: &Units, plan: &[bool], half: Half) -> anyhow::Result<usize> {
    let converted = || units.list.iter().zip(plan).filter(|(_, converted)| **converted).map(|(unit, _)| unit);
    let (mut editor, mut seen) = (Editor { module, half, casts: 0 }, SideTable::<ValueId, bool>::default());
    for value in converted().flat_map(Unit::values) {
        if std::mem::replace(&mut seen[value], true) {
            continue;
        }
        let (mut narrow, mut wide) = (Vec::new(), Vec::new());
        for &site in editor.module[value].uses() {
            match units.reader(site) {
                Reader::Unit(unit) if plan[unit] => narrow.push(site),
                Reader::Indifferent => {}
                _ => wide.push(site),
            }
        }
        match units.definer(value).is_some_and(|unit| plan[unit]) {
            true => editor.narrow_result(value, &wide)?,
            false => editor.narrow_operand(value, &narrow)?,
        }
    }
    converted().try_for_each(|unit| editor.retype(unit))?;
    Ok(editor.casts)
}

struct Editor<'a> {
    module: &'a mut Module,
    half: Half,
    casts: usize,
}

impl Editor<'_> {
    fn suffixed(&self, value: ValueId) -> Text {
        match self.module[value].name() {
            name if name.is_empty() => name.clone(),
            name => format!("{}_{}", name.to_str(), self.half.label().to_lowercase()).into(),
        }
    }

    fn retyped(&self, declared: Option<&Arc<Type>>) -> Option<Arc<Type>> {
        let mut declared = Type::clone(declared?);
        if let TypeKind::Tensor { elem, .. } = &mut declared.kind {
            *elem = Some(self.half.elem());
        }
        Some(Arc::new(declared))
    }

    fn redirect(&mut self, sites: &[Use], value: ValueId) -> anyhow::Result<()> {
        Ok(sites.iter().try_for_each(|&site| self.module.set_use(site, value))?)
    }

    fn cast_for(&mut self, sites: &[Use], value: ValueId, to: ElemType, name: Text) -> anyhow::Result<()> {
        let at = match *self.module[value].origin() {
            Origin::Node(node, _) => Position::After(node),
            Origin::Input(graph) => Position::Start(graph),
            _ => Position::Start(self.module.main()),
        };
        let cast = self
            .module
            .add_node(at, NewNode::new("Cast", [value]).attr("to", to.code()).named_outputs([Some(name)]))?;
        self.casts += 1;
        self.module[cast].output(0).map_or(Ok(()), |output| self.redirect(sites, output))
    }

    /// A result that gets 16 bits. If any use needs FP32, the name goes to the Cast, as an output's must.
    fn narrow_result(&mut self, value: ValueId, wide: &[Use]) -> anyhow::Result<()> {
        self.module.declare(value, self.retyped(self.module[value].declared()));
        if wide.is_empty() {
            return Ok(());
        }
        let name = self.module[value].name().clone();
        self.module.rename_value(value, self.suffixed(value));
        self.cast_for(wide, value, ElemType::F32, name)
    }

    /// An FP32 value that some uses need in 16 bits.
    fn narrow_operand(&mut self, value: ValueId, narrow: &[Use]) -> anyhow::Result<()> {
        let is_shared = self.module[value].uses().len() > narrow.len();
        let name = if is_shared { self.suffixed(value) } else { self.module[value].name().clone() };
        match self.module[value].constant() {
            Some(tensor) if tensor.as_sparse().is_none() && !(is_shared && tensor.byte_len() > WEIGHT_BYTES) => {
                let tensor = tensor.cast(self.half.elem())?;
                let constant = self.module.add_constant(name, tensor);
                if let Some(notes) = self.module[value].notes().cloned() {
                    *self.module.value_notes_mut(constant) = notes;
                }
                self.redirect(narrow, constant)
            }
            _ => self.cast_for(narrow, value, self.half.elem(), self.suffixed(value)),
        }
    }

    /// Changes the attributes and declarations that spell out a unit's type.
    fn retype(&mut self, unit: &Unit) -> anyhow::Result<()> {
        let (node, elem) = (&self.module[unit.node], self.half.elem());
        match (node.kind(), node.attr("value")) {
            ("Cast", _) => self.module.set_attr(unit.node, "to", Some(elem.code().into()))?,
            ("ConstantOfShape", filling) => {
                let filling = match filling {
                    Some(AttrValue::Tensor(tensor)) => tensor.cast(elem)?,
                    _ => Array::zeros(elem, &[1]).into(),
                };
                self.module.set_attr(unit.node, "value", Some(AttrValue::Tensor(filling)))?;
            }
            _ => {}
        }
        for &(site, _) in &unit.reads {
            let Use::Output(graph, index) = site else { continue };
            let declared = self.retyped(self.module[graph].outputs()[index as usize].declared.as_ref());
            self.module
                .output_mut(graph, index as usize)
                .into_iter()
                .for_each(|output| output.declared = declared.clone());
        }
        Ok(())
    }
}
