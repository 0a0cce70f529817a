//! Carrying out a plan. Any choice of units gives a valid graph.

use std::sync::Arc;

use surgec_ir::{
    Array, AttrValue, ElemType, Module, NewNode, Origin, Position, SideTable, Text, Type, TypeKind, Use, ValueId,
};

use super::forms::{Conversion, FloatType};
use super::plan::WEIGHT_BYTES;
use super::units::{Reader, Unit, Units};

/// Converts the units for which `plan` holds, and gives the number of Casts that it added.
pub(super) fn convert(module: &mut Module, units: &Units, plan: &[bool]) -> anyhow::Result<usize> {
    let converted = || units.list.iter().zip(plan).filter(|(_, converted)| **converted).map(|(unit, _)| unit);
    let mut editor = Converter { module, conversion: units.conversion, casts: 0 };
    let mut seen = SideTable::<ValueId, bool>::default();
    for value in converted().flat_map(Unit::values).chain(units.interface.values()) {
        if std::mem::replace(&mut seen[value], true) {
            continue;
        }
        let mut needing_new = Vec::new();
        let mut needing_old = Vec::new();
        for &site in editor.module[value].uses() {
            match units.reader(site) {
                Reader::Unit(unit) if plan[unit] => needing_new.push(site),
                Reader::NewType => needing_new.push(site),
                Reader::Indifferent => {}
                _ => needing_old.push(site),
            }
        }
        if units.interface.has_input(value) {
            editor.convert_input(value, &needing_old)?;
        } else if units.definer(value).is_some_and(|unit| plan[unit]) {
            editor.convert_result(value, &needing_old)?;
        } else {
            editor.convert_operand(value, &needing_new)?;
        }
    }
    converted().try_for_each(|unit| editor.retype(unit))?;
    let read_sites = converted().flat_map(|unit| &unit.reads).map(|&(site, _)| site);
    read_sites.chain(units.interface.output_sites()).for_each(|site| editor.retype_output(site));
    Ok(editor.casts)
}

struct Converter<'a> {
    module: &'a mut Module,
    conversion: Conversion,
    casts: usize,
}

impl Converter<'_> {
    fn suffixed(&self, value: ValueId, float: FloatType) -> Text {
        match self.module[value].name() {
            name if name.is_empty() => name.clone(),
            name => format!("{}_{}", name.to_str(), float.label().to_lowercase()).into(),
        }
    }

    fn retyped(&self, declared: Option<&Arc<Type>>) -> Option<Arc<Type>> {
        let mut declared = Type::clone(declared?);
        if let TypeKind::Tensor { elem, .. } = &mut declared.kind {
            *elem = Some(self.conversion.to.elem());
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

    /// An input of the model that gets the new type, and keeps its name.
    fn convert_input(&mut self, value: ValueId, needing_old: &[Use]) -> anyhow::Result<()> {
        self.module.declare(value, self.retyped(self.module[value].declared()));
        if needing_old.is_empty() {
            return Ok(());
        }
        let from = self.conversion.from;
        self.cast_for(needing_old, value, from.elem(), self.suffixed(value, from))
    }

    /// A result that gets the new type. If any use needs the old, the name goes to the Cast, as an output's must.
    fn convert_result(&mut self, value: ValueId, needing_old: &[Use]) -> anyhow::Result<()> {
        self.module.declare(value, self.retyped(self.module[value].declared()));
        if needing_old.is_empty() {
            return Ok(());
        }
        let name = self.module[value].name().clone();
        self.module.rename_value(value, self.suffixed(value, self.conversion.to));
        self.cast_for(needing_old, value, self.conversion.from.elem(), name)
    }

    /// A value of the old type that some uses need in the new.
    fn convert_operand(&mut self, value: ValueId, needing_new: &[Use]) -> anyhow::Result<()> {
        let is_shared = self.module[value].uses().len() > needing_new.len();
        let name = if is_shared { self.suffixed(value, self.conversion.to) } else { self.module[value].name().clone() };
        match self.module[value].constant() {
            Some(tensor) if tensor.as_sparse().is_none() && !(is_shared && tensor.byte_len() > WEIGHT_BYTES) => {
                let tensor = tensor.cast(self.conversion.to.elem())?;
                let constant = self.module.add_constant(name, tensor);
                if let Some(notes) = self.module[value].notes().cloned() {
                    *self.module.value_notes_mut(constant) = notes;
                }
                self.redirect(needing_new, constant)
            }
            _ => self.cast_for(needing_new, value, self.conversion.to.elem(), self.suffixed(value, self.conversion.to)),
        }
    }

    /// Changes the attributes that spell out a unit's type.
    fn retype(&mut self, unit: &Unit) -> anyhow::Result<()> {
        let (node, elem) = (&self.module[unit.node], self.conversion.to.elem());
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
        for name in ["dtype", "output_dtype", "output_datatype"] {
            if self.module[unit.node].int(name) == Some(self.conversion.from.elem().code()) {
                self.module.set_attr(unit.node, name, Some(elem.code().into()))?;
            }
        }
        Ok(())
    }

    fn retype_output(&mut self, site: Use) {
        let Use::Output(graph, index) = site else { return };
        let declared = self.retyped(self.module[graph].outputs()[index as usize].declared.as_ref());
        if let Some(output) = self.module.output_mut(graph, index as usize) {
            output.declared = declared;
        }
    }
}
