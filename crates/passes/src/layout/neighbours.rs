//! Reshapes and Transposes that a computing neighbour makes needless.

use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::{Dim, ElemType};

use super::reshaping::{RESHAPES, Reshaping, reshaper};
use crate::framework::{Operand, Patch, Rule};
use crate::matching::has_tiny_type;

/// How many elementwise nodes may stand between two reshapes.
const LONGEST_RUN: usize = 16;

pub(super) fn rules() -> Vec<Rule<'static>> {
    vec![
        Rule::new("reshapes-around-elementwise", "Reshape(f(Reshape(x))) = f(Reshape(x))", around_elementwise)
            .on(&RESHAPES),
        Rule::new("reshapes-around-product", "Reshape(Gemm(Reshape(x), w, b)) = MatMul(x, w) + b", around_product)
            .on(&RESHAPES)
            .rounding(),
        Rule::new("reshape-into-keepdims", "Unsqueeze or Squeeze of the reduced axes sets `keepdims`", into_keepdims)
            .on(&RESHAPES),
        Rule::new("transpose-into-gemm", "Gemm(Transpose(a), b) = Gemm<transA>(a, b), and so for b", into_gemm)
            .on(&["Gemm", "MatMul"])
            .rounding(),
    ]
}

/// The one input of an elementwise node that is no constant, with its position.
fn variable_input(node: NodeRef<'_>) -> Option<(usize, ValueRef<'_>)> {
    let inputs = (0..node.node().inputs().len()).filter_map(|index| Some((index, node.input(index)?)));
    let mut variables = inputs.filter(|(_, input)| input.constant().is_none());
    let only = variables.next().filter(|_| variables.next().is_none())?;
    only.1.same_shape(node.output(0)?).then_some(only)
}

fn around_elementwise(node: NodeRef) -> Option<Patch> {
    let mut run = Vec::new();
    let mut reader = node;
    let mut value = node.input(0)?;
    while reshaper(value).is_none() {
        reader = reader.feeder(value).filter(|step| step.is(Traits::ELEMENTWISE) && run.len() < LONGEST_RUN)?;
        let (index, input) = variable_input(reader)?;
        run.push((reader, index));
        value = input;
    }
    let inner = reshaper(value).filter(|_| !run.is_empty())?;
    let from = value.shape()?;
    let to = node.output(0)?.shape()?;
    let shared_axes = from.iter().rev().zip(to.iter().rev()).take_while(|(a, b)| a == b).count();
    let fits = |sizes: &[usize]| sizes.len() <= to.len() && sizes.iter().rev().skip(shared_axes).all(|&size| size == 1);
    let mut constants = run.iter().flat_map(|(step, _)| step.inputs()).filter_map(ValueRef::constant);
    node.require(constants.all(|tensor| fits(tensor.shape())), "a constant varies along an axis that changes")?;
    let source = inner.input(0).filter(|&source| !has_tiny_type(source))?;
    let reshaping = Reshaping::to_output(node, source).filter(|way| way.nodes() == 0 || value.use_count() == 1)?;
    let mut patch = Patch::new(node);
    let reshaped = reshaping.emit(&mut patch, source);
    let result = run.iter().rev().fold(reshaped, |x, &(step, index)| patch.copy(step).input(index, x).one());
    patch.finish(result)
}

/// Exporters flatten the leading axes for Gemm, which takes matrices only, and restore them afterwards.
fn around_product(node: NodeRef) -> Option<Patch> {
    let result = node.input(0)?;
    let product = node.feeder(result).filter(|product| matches!(product.kind(), "Gemm" | "MatMul"))?;
    let rows = product.input(0)?;
    let weight = product.input(1)?;
    let bias = product.input(2);
    let source = reshaper(rows)?.input(0)?;
    let (&columns, leading) = node.output(0)?.shape()?.split_last()?;
    let &inner = rows.shape()?.last()?;
    node.require(
        weight.rank()? == 2 && result.shape()?.last() == Some(&columns) && !leading.is_empty(),
        "the Reshape does not only restore the leading axes",
    )?;
    node.require(columns.at_least(1) && inner.at_least(1), "the rows may be empty")?;
    let scaled = ["alpha", "beta"].iter().any(|name| product.float(name).is_some_and(|factor| factor != 1.0));
    node.require(!scaled && !product.flag("transA"), "the Gemm scales or transposes")?;
    let same_for_all_rows =
        |bias: ValueRef| bias.shape().is_some_and(|dims| dims.iter().rev().skip(1).all(|&d| d == 1));
    node.require(bias.is_none_or(same_for_all_rows), "the bias differs between rows")?;

    let reshaping = Reshaping::between(node, source.shape()?, &[leading, &[inner]].concat())?;
    let computed_target = node.input(1).is_some_and(|target| target.constant().is_none());
    let first_reshape_dies = rows.use_count() == 1;
    let removed = 1 + usize::from(first_reshape_dies) + usize::from(computed_target);
    let added = reshaping.nodes() + usize::from(bias.is_some());
    node.require(added < removed, "it would save no node")?;
    let mut patch = Patch::new(node);
    let weight = match product.flag("transB") {
        true => patch.weight(weight, weight.constant().filter(|_| weight.use_count() == 1)?.transposed(&[1, 0]).ok()?),
        false => weight.into(),
    };
    let rows = reshaping.emit(&mut patch, source);
    let result = patch.node("MatMul", [rows, weight]).like(product).one();
    let result = bias.map_or(result, |bias| patch.op("Add", (result, bias)));
    patch.finish(result)
}

fn into_keepdims(node: NodeRef) -> Option<Patch> {
    let reduction = node.feeder(node.input(0)?).filter(|node| node.is(Traits::REDUCTION))?;
    let axes = reduction.call().reduced_axes().ok()?;
    let keep = reduction.int("keepdims") == Some(0);
    let dims = reduction.input(0)?.shape()?.iter().enumerate();
    let flipped =
        dims.filter_map(|(axis, &dim)| if axes.contains(&axis) { keep.then_some(Dim::ONE) } else { Some(dim) });
    node.require(
        flipped.eq(node.output(0)?.shape()?.iter().copied()),
        "the reshape changes more than the reduced axes",
    )?;
    let mut patch = Patch::new(node);
    let result = patch.copy(reduction).attr("keepdims", keep).one();
    patch.finish(result)
}

fn into_gemm(node: NodeRef) -> Option<Patch> {
    let operands = [node.input(0)?, node.input(1)?];
    let swapped = operands.map(|operand| {
        let transpose = operand.made_by("Transpose").filter(|_| operand.rank() == Some(2))?;
        transpose.input(0).filter(|_| transpose.call().permutation().is_ok_and(|perm| perm == [1, 0]))
    });
    swapped.iter().flatten().next()?;
    node.require(operands.iter().all(|x| x.rank() == Some(2)), "Gemm takes matrices only")?;
    let has_gemm = node.opset() >= 11 && matches!(operands[0].elem()?, ElemType::F32 | ElemType::F16 | ElemType::F64);
    node.require(node.kind() == "Gemm" || has_gemm, "there is no Gemm without a bias for this opset and type")?;
    let mut patch = Patch::new(node);
    let inputs: Vec<Operand> = node.inputs().map(Operand::from).collect();
    let mut gemm = if node.kind() == "Gemm" { patch.copy(node) } else { patch.node("Gemm", inputs) };
    for (index, name) in ["transA", "transB"].into_iter().enumerate() {
        if let Some(source) = swapped[index] {
            gemm = gemm.input(index, source).attr(name, !node.flag(name));
        }
    }
    let result = gemm.one();
    patch.finish(result)
}
