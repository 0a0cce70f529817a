//! A plugin that crops its first input, from the origin, to the shape of its second.

use surgec::operator::{Call, Cost, Datum, Eval, Infer, OpResult, Operator, require};

pub fn operator() -> Operator {
    let copies = |call: &Call| Ok(Cost::flops(call.output_elements(0)?));
    Operator::new("plugins::CropLike", shape).inputs(2..=2).eval(evaluate).cost(copies)
}

fn shape(cx: &mut Infer) -> OpResult {
    let (elem, from, to) = (cx.elem(0)?, cx.shape(0)?, cx.shape(1)?);
    require!(from.len() == to.len(), "its inputs have the ranks {} and {}", from.len(), to.len());
    let grows = from.iter().zip(&to).any(|(&from, &to)| (to - from).at_least(1));
    require!(!grows, "{from:?} cannot be cropped to {to:?}");
    cx.set_elem(0, elem);
    cx.set_shape(0, to);
    Ok(())
}

fn evaluate(cx: &mut Eval) -> OpResult<Vec<Datum>> {
    let mut array = cx.array(0)?.clone();
    for (axis, size) in cx.output_sizes(0)?.into_iter().enumerate() {
        array = array.sliced(axis, 0..size)?;
    }
    Ok(vec![array.into()])
}
