//! Computing sizes from the shapes of chosen tensors, whatever the graph computes them from.

use surgec_analysis::{Fact, ValueRef};
use surgec_ir::{Dim, ElemType, IrError, Module, NewNode, NodeId, Position, Tensor, Text, ValueId};

use crate::framework::{Operand, Patch};

/// How many operations one size may take.
const MOST_STEPS: usize = 3;

/// A tensor whose shape may be read.
#[derive(Clone, Copy)]
pub(crate) struct Holder<'a> {
    pub(crate) value: ValueId,
    pub(crate) dims: &'a [Dim],
}

impl<'a> Holder<'a> {
    /// `None` if the value has no dynamic dim.
    pub(crate) fn of(value: ValueRef<'a>) -> Option<Self> {
        let dims = value.shape().filter(|dims| dims.iter().any(|dim| dim.as_int().is_none()))?;
        Some(Self { value: value.id(), dims })
    }
}

/// Nodes that give a scalar or a vector of 64-bit integers.
pub(crate) enum SizeRecipe {
    Holder(ValueId),
    Constant(Tensor),
    Node(&'static str, Vec<SizeRecipe>),
}

impl SizeRecipe {
    /// The recipe for a value whose entries inference knows as formulas.
    pub(crate) fn of_fact(fact: &Fact, holders: &[Holder]) -> Option<Self> {
        let entries = fact.contents().filter(|_| fact.elem() == Some(ElemType::I64))?;
        match fact.rank()? {
            0 => Self::entry(*entries.first()?, Tensor::scalar, holders, MOST_STEPS),
            1 => Self::vector(entries, holders),
            _ => None,
        }
    }

    pub(crate) fn vector(entries: &[Dim], holders: &[Holder]) -> Option<Self> {
        if let Some(numbers) = entries.iter().map(|dim| dim.as_int()).collect::<Option<Vec<_>>>() {
            return Some(Self::Constant(Tensor::vector(&numbers)));
        }
        let entry = |&dim: &Dim| Self::entry(dim, |number| Tensor::vector(&[number]), holders, MOST_STEPS);
        let mut entries: Vec<Self> = entries.iter().map(entry).collect::<Option<_>>()?;
        if entries.len() == 1 { entries.pop() } else { Some(Self::Node("Concat", entries)) }
    }

    /// One size: a dim of a holder, a whole part of one, or a sum or product of such.
    fn entry(dim: Dim, constant: fn(i64) -> Tensor, holders: &[Holder], steps: usize) -> Option<Self> {
        if let Some(number) = dim.as_int() {
            return Some(Self::Constant(constant(number)));
        }
        let mut axes: Vec<(ValueId, i64, Dim)> = Vec::new();
        for holder in holders {
            for (&own, axis) in holder.dims.iter().zip(0..) {
                let is_related = own.symbols().iter().any(|symbol| dim.symbols().contains(symbol));
                if is_related && axes.iter().all(|&(_, _, known)| known != own) {
                    axes.push((holder.value, axis, own));
                }
            }
        }
        let read = |holder: ValueId, axis: i64| {
            Self::Node("Gather", vec![Self::Node("Shape", vec![Self::Holder(holder)]), Self::Constant(constant(axis))])
        };
        if let Some(&(holder, axis, _)) = axes.iter().find(|&&(_, _, own)| own == dim) {
            return Some(read(holder, axis));
        }
        let steps = steps.checked_sub(1)?;
        axes.into_iter().find_map(|(holder, axis, own)| {
            let ways = [
                ("Mul", dim.exact_div(own)),
                ("Div", own.exact_div(dim).filter(|times| times.at_least(1) && times.as_int().is_some())),
                ("Add", Some(dim - own).filter(|rest| rest.size() < dim.size())),
                ("Sub", Some(own - dim).filter(|rest| rest.size() < own.size())),
            ];
            ways.into_iter().find_map(|(kind, other)| {
                Some(Self::Node(kind, vec![read(holder, axis), Self::entry(other?, constant, holders, steps)?]))
            })
        })
    }

    pub(crate) fn emit(&self, patch: &mut Patch) -> Operand {
        match self {
            Self::Holder(value) => (*value).into(),
            Self::Constant(tensor) => patch.operand(tensor.clone()),
            Self::Node(kind, inputs) => {
                let inputs: Vec<Operand> = inputs.iter().map(|input| input.emit(patch)).collect();
                let node = patch.node(*kind, inputs);
                if *kind == "Concat" { node.attr("axis", 0).one() } else { node.one() }
            }
        }
    }

    /// Adds the nodes before `reader`, and gives the result and them.
    pub(crate) fn add_to(&self, module: &mut Module, reader: NodeId) -> Result<(ValueId, Vec<NodeId>), IrError> {
        let (kind, inputs) = match self {
            Self::Holder(value) => return Ok((*value, Vec::new())),
            Self::Constant(tensor) => return Ok((module.add_constant(Text::default(), tensor.clone()), Vec::new())),
            Self::Node(kind, inputs) => (*kind, inputs),
        };
        let mut operands = Vec::new();
        let mut nodes = Vec::new();
        for input in inputs {
            let (operand, added) = input.add_to(module, reader)?;
            operands.push(operand);
            nodes.extend(added);
        }
        let new = NewNode::new(kind, operands).outputs(1);
        let node =
            module.add_node(Position::Before(reader), if kind == "Concat" { new.attr("axis", 0) } else { new })?;
        nodes.push(node);
        let result = module[node].output(0).ok_or_else(|| IrError::Misuse(format!("a {kind} has no output")))?;
        Ok((result, nodes))
    }
}
