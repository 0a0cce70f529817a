//! The element types and ranks that a target has, whatever the operator.

use surgec_ir::{ElemType, Origin, Use};

use super::allowed::Types;
use super::refusal::{Objections, Port, RefusalKind};
use crate::operator::Traits;
use crate::view::{NodeRef, ValueRef};

#[derive(Clone, Debug, Default)]
pub(super) struct TypeRules {
    /// `None` allows every type.
    pub(super) general: Option<Types>,
    /// For an input of the model that goes straight into a Cast, or an output that comes straight out of one.
    pub(super) io_only: Option<Types>,
    /// For what QuantizeLinear gives and DequantizeLinear takes.
    pub(super) quantized_only: Option<Types>,
    /// Like `quantized_only`, for constants alone, even where an operator lists them.
    pub(super) quantized_only_constants: Option<Types>,
    /// Like `io_only`, even where an operator lists them.
    pub(super) withdrawn: Vec<ElemType>,
    pub(super) max_rank: Option<usize>,
    pub(super) tensors_only: bool,
}

fn has(types: &Option<Types>, elem: ElemType) -> bool {
    types.as_ref().is_some_and(|types| types.has(elem))
}

impl TypeRules {
    /// Judges a value at a port of a node or, without one, of the model. `listed` are the types of that very port.
    pub(super) fn judge(
        &self,
        node: Option<NodeRef>,
        port: Port,
        value: ValueRef,
        listed: Option<&Types>,
        out: &mut Objections,
    ) {
        let subject = || match node {
            Some(_) => port.to_string(),
            None => format!("{port}, {},", value.view().module().describe_value(value.id())),
        };
        if self.tensors_only && value.fact().container().is_some() {
            out.add(RefusalKind::Container(port), format!("{} is {}, not a tensor", subject(), value.fact()));
        }
        if let Some((rank, most)) = value.rank().zip(self.max_rank).filter(|(rank, most)| rank > most) {
            out.add(RefusalKind::Rank(port), format!("the rank of {} is {rank}, above {most}", subject()));
        }
        let Some(elem) = value.elem() else { return };
        let objection = match listed.filter(|_| !self.withdrawn.contains(&elem)) {
            Some(listed) => (!listed.has(elem)).then(|| format!("not {listed}")),
            None => self.objection(node, port, value, elem).map(String::from),
        };
        let is_bare_constant = has(&self.quantized_only_constants, elem)
            && value.stored().is_some()
            && !node.is_some_and(|node| node.is(Traits::QUANTIZATION) || node.operator().is_none());
        let objection =
            objection.or_else(|| is_bare_constant.then(|| "and such a constant must be dequantized".into()));
        if let Some(objection) = objection {
            out.add(RefusalKind::ElemType(port, elem), format!("{} is {elem}, {objection}", subject()));
        }
    }

    fn objection(&self, node: Option<NodeRef>, port: Port, value: ValueRef, elem: ElemType) -> Option<&'static str> {
        let (io, quantized) =
            (has(&self.io_only, elem) || self.withdrawn.contains(&elem), has(&self.quantized_only, elem));
        if !io && !quantized {
            return (self.general.is_some() && !has(&self.general, elem)).then_some("which the target does not have");
        }
        let (node, module) = (node?, value.view().module());
        let at_the_edge = || match port {
            Port::Input(_) => matches!(module[value.id()].origin(), Origin::Input(graph) if *graph == module.main()),
            Port::Output(_) => {
                module[value.id()].uses().iter().all(|site| matches!(site, Use::Output(g, _) if *g == module.main()))
            }
        };
        match node.kind() {
            "QuantizeLinear" | "DequantizeLinear" if quantized => None,
            "Cast" | "CastLike" | "Identity" if io && at_the_edge() => None,
            _ if io => Some("which only an input or output of the model can be, next to a Cast"),
            _ => Some("which only QuantizeLinear and DequantizeLinear take"),
        }
    }
}
