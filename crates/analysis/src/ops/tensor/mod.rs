//! Shapes, data movement, sequences and control flow.

use crate::operator::{Infer, OpResult, Operator, Traits};

pub(super) fn rows() -> Vec<Operator> {
    vec![Operator::new("Identity", identity).traits(Traits::RESHAPES).eval(|cx| Ok(vec![cx.datum(0)?.clone()])).free()]
}

fn identity(cx: &mut Infer) -> OpResult {
    cx.set(0, cx.input(0)?.clone());
    Ok(())
}
