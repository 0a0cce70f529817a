//! `Det`.

use surgec_ir::element_count;

use super::lanes::output;
use crate::operator::{Call, Cost, Eval, Infer, OpResult, Operator, Outputs};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    vec![Operator::new("Det", shape).since(11).cost(cost).eval(determinants)]
}

fn shape(cx: &mut Infer) -> OpResult {
    let shape = cx.shape(0)?;
    require!(shape.len() >= 2, "its input has rank {}, but must hold matrices", shape.len());
    let (batch, matrix) = shape.split_at(shape.len() - 2);
    cx.unify(matrix[0], matrix[1])?;
    cx.set_shape(0, batch);
    Ok(())
}

fn cost(cx: &Call) -> OpResult<Cost> {
    let order = cx.shape(0)?.pop().unwrap_or(0.into());
    Ok(Cost::flops((cx.count(0)? * order * 2).floor_div(3)))
}

fn determinants(cx: &mut Eval) -> Outputs {
    let array = cx.array(0)?;
    let mut values = array.values::<f64>()?.into_owned();
    let order = array.shape()[array.rank() - 1];
    if values.is_empty() {
        return output(cx, vec![1.0f64; element_count(&cx.output_sizes(0)?).unwrap_or(0)]);
    }
    output(cx, values.chunks_exact_mut(order * order).map(|matrix| determinant(matrix, order)).collect())
}

/// Gaussian elimination with partial pivoting.
fn determinant(matrix: &mut [f64], order: usize) -> f64 {
    let mut rows: Vec<&mut [f64]> = matrix.chunks_exact_mut(order).collect();
    let mut product = 1.0;
    for step in 0..order {
        let size = |row: &usize| rows[*row][step].abs();
        let largest = (step..order).max_by(|a, b| size(a).total_cmp(&size(b))).unwrap_or(step);
        rows.swap(step, largest);
        let (done, below) = rows.split_at_mut(step + 1);
        let pivot = &done[step][step..];
        if pivot[0] == 0.0 {
            return 0.0;
        }
        product *= if largest == step { pivot[0] } else { -pivot[0] };
        for row in below {
            let factor = row[step] / pivot[0];
            row[step..].iter_mut().zip(pivot).for_each(|(x, above)| *x -= factor * above);
        }
    }
    product
}
