//! The sign in a rotary embedding's `Concat(-b, a) * sin` moves to the sines, which all layers share.

use surgec_analysis::NodeRef;
use surgec_ir::Array;

use crate::framework::Patch;

/// The signs become a constant of at most this many elements, from at most this many pieces.
const LARGEST_AXIS: usize = 512;
const PIECES: usize = 4;

pub(super) fn sign_into_shared_factor(node: NodeRef) -> Option<Patch> {
    node.either_order(|joined, factor| {
        let concat = node.feeder(joined).filter(|concat| concat.kind() == "Concat")?;
        node.require(concat.node().inputs().len() <= PIECES, "the Concat has too many pieces")?;
        let negated = |piece| concat.feeder(piece).filter(|neg| neg.kind() == "Neg")?.input(0);
        concat.inputs().find_map(negated)?;
        node.require(factor.use_count() > 1 || factor.stored().is_some(), "no other product shares the factor")?;

        let axis = concat.call().axis(0).ok()?;
        let shape = joined.shape()?;
        let length = shape[axis].as_size().filter(|&length| length <= LARGEST_AXIS)?;
        let trailing = shape.len() - axis;
        factor.shape()?.iter().rev().nth(trailing - 1).filter(|&&dim| dim == shape[axis])?;
        let mut signs = Vec::new();
        for piece in concat.inputs() {
            let sign = if negated(piece).is_some() { -1i64 } else { 1 };
            signs.extend(std::iter::repeat_n(sign, piece.shape()?[axis].as_size()?));
        }
        let sizes: Vec<usize> = (0..trailing).map(|at| if at == 0 { length } else { 1 }).collect();
        let elem = joined.elem().filter(|elem| elem.is_float() && signs.len() == length)?;

        let mut patch = Patch::new(node);
        let signed = patch.op("Mul", (factor, Array::from_values(elem, &sizes, signs).ok()?));
        let pieces = concat.inputs().map(|piece| negated(piece).unwrap_or(piece)).enumerate();
        let unsigned = pieces.fold(patch.copy(concat), |copy, (index, piece)| copy.input(index, piece)).one();
        let product = patch.op("Mul", [unsigned, signed]);
        patch.finish(product)
    })
}
