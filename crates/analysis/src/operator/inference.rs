use std::sync::Arc;

use surgec_ir::{Dim, ElemType, GraphId, Module, limits};

use super::flags::check_flags;
use super::{Call, OpError, OpResult, Operator};
use crate::fact::{Fact, MAX_CONTENTS};
use crate::require;

/// What a shape rule may ask of the inference that runs it.
pub(crate) trait Solver {
    /// Notes that two dims are equal whenever the node runs, and gives the better spelling of them.
    fn equate(&mut self, a: Dim, _b: Dim) -> Dim {
        a
    }

    /// Notes that a dim is at least 1 whenever the node runs.
    fn note_positive(&mut self, _dim: Dim) {}

    /// Notes that two different dims are broadcast together.
    fn note_broadcast(&mut self, _a: Dim, _b: Dim) {}

    /// The module that holds the node's bodies.
    fn module(&self) -> Option<&Module> {
        None
    }

    /// The facts of a body's outputs, given those of its inputs.
    fn body(&mut self, _body: GraphId, _inputs: &[Fact]) -> OpResult<Vec<Fact>> {
        Err(OpError::Unknown)
    }
}

/// The solver for concrete inputs, where there is nothing to learn.
impl Solver for () {}

/// The context of a shape rule. It dereferences to the [`Call`].
///
/// Every output starts with input 0's element type and no shape. A rule sets other types first, so that they are kept
/// if it then fails with [`OpError::Unknown`]. A size that it cannot tell is [`Dim::UNKNOWN`].
pub struct Infer<'a> {
    call: Call<'a>,
    pub(crate) solver: &'a mut dyn Solver,
}

impl Operator {
    /// Runs the shape rule, which fills in the call's outputs.
    pub(crate) fn infer<'a>(&self, mut call: Call<'a>, solver: &'a mut dyn Solver) -> (Call<'a>, OpResult) {
        surgec_ir::interrupt::checkpoint();
        if let Err(error) = call.check_arity(self).and_then(|()| check_flags(&call)) {
            return (call, Err(error));
        }
        let elem = call.elem(0).ok();
        for output in call.outputs.iter_mut().flatten() {
            *output = Fact::of_elem(elem);
        }
        let mut infer = Infer { call, solver };
        let result = (self.shape)(&mut infer);
        self.complete_from_expansion(&mut infer);
        let shapes = infer.call.outputs.iter().flatten().filter_map(Fact::shape).try_for_each(check_output_shape);
        (infer.call, shapes.and(result))
    }

    /// Takes the shapes that the rule left open from the steps of the expansion.
    fn complete_from_expansion(&self, infer: &mut Infer) {
        let is_open = |output: &Fact| output.shape().is_none_or(|shape| shape.iter().any(|dim| !dim.is_known()));
        if self.expansion.is_some()
            && infer.call.outputs.iter().flatten().any(is_open)
            && let Some(Ok(expanded)) = self.expanded(&infer.call)
        {
            for (index, fact) in (0..infer.output_count()).filter_map(|index| Some((index, expanded.fact(index)?))) {
                infer.edit(index, |output| *output = if is_open(output) { fact } else { output.clone() });
            }
        }
    }
}

fn check_output_shape(shape: &[Dim]) -> OpResult {
    require!(shape.len() <= limits::RANK, "its output has more than {} axes", limits::RANK);
    let is_negative = |dim: &Dim| matches!(dim.bounds(), (_, ..0));
    require!(!shape.iter().any(is_negative), "its output would have the shape {shape:?}");
    let sizes = shape.iter().filter_map(|dim| dim.as_int()).filter(|&size| size > 0);
    require!(sizes.fold(1, i64::saturating_mul) <= limits::ELEMENTS, "its output {shape:?} is too large");
    Ok(())
}

impl Infer<'_> {
    fn edit(&mut self, index: usize, edit: impl FnOnce(&mut Fact)) {
        if let Some(Some(output)) = self.call.outputs.get_mut(index) {
            edit(output);
        }
    }

    /// Sets all that is known of an output. Like the other setters, it ignores an output that is left out.
    pub fn set(&mut self, index: usize, fact: Fact) {
        self.edit(index, |output| *output = fact);
    }

    /// Sets an output's element type.
    pub fn set_elem(&mut self, index: usize, elem: impl Into<Option<ElemType>>) {
        self.edit(index, |output| output.elem = elem.into());
    }

    /// Sets an output's shape.
    pub fn set_shape(&mut self, index: usize, shape: impl Into<Arc<[Dim]>>) {
        self.edit(index, |output| output.shape = Some(shape.into()));
    }

    /// Sets the elements of a small integer output whose shape is set and static.
    pub fn set_contents(&mut self, index: usize, contents: impl Into<Arc<[Dim]>>) {
        let contents = contents.into();
        self.edit(index, |output| {
            let fits = output.small_count(MAX_CONTENTS) == Some(contents.len());
            output.contents = fits.then_some(contents);
        });
    }

    /// The shape rule of an operator whose output is shaped as its first input.
    pub fn same_shape(&mut self) -> OpResult {
        let shape = self.input(0)?.shape.clone().ok_or(OpError::Unknown)?;
        self.set_shape(0, shape);
        Ok(())
    }

    /// Requires two dims to be equal, which inference then knows. Use it only where a runtime fails otherwise.
    pub fn unify(&mut self, a: Dim, b: impl Into<Dim>) -> OpResult<Dim> {
        match b.into() {
            b if a == b || !b.is_known() => Ok(a),
            b if !a.is_known() => Ok(b),
            b => {
                require!(!a.differs_from(b), "the sizes {a} and {b} must be equal");
                Ok(self.solver.equate(a, b))
            }
        }
    }

    /// Notes that a runtime fails unless this dim is at least 1.
    #[doc(hidden)]
    pub fn assume_positive(&mut self, dim: Dim) {
        if dim.is_known() && dim.bounds().0 < 1 {
            self.solver.note_positive(dim);
        }
    }

    /// The shape to which two shapes broadcast.
    pub fn broadcast(&mut self, a: &[Dim], b: &[Dim]) -> OpResult<Vec<Dim>> {
        let rank = a.len().max(b.len());
        let at = |shape: &[Dim], axis: usize| (axis + shape.len()).checked_sub(rank).map_or(Dim::ONE, |own| shape[own]);
        let each = (0..rank).map(|axis| match (at(a, axis), at(b, axis)) {
            (x, y) if x == y || y == 1 => Ok(x),
            (x, y) if x == 1 => Ok(y),
            (x, y) if x.is_one_if(y) && y.is_one_if(x) => {
                self.unify(x, y).map_err(|_| OpError::Invalid(format!("{a:?} and {b:?} do not broadcast")))
            }
            (x, y) => {
                self.solver.note_broadcast(x, y);
                Ok(x.broadcast(y))
            }
        });
        each.collect()
    }
}

impl<'a> std::ops::Deref for Infer<'a> {
    type Target = Call<'a>;

    fn deref(&self) -> &Call<'a> {
        &self.call
    }
}
