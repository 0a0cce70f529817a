use surgec_ir::{Array, Attributes, ElemType, GraphId, Lane, Module, element_count, limits};

use super::{Call, OpError, OpResult, Operator};
use crate::fact::{Datum, Fact};

/// What an evaluator gives.
pub(crate) type Outputs = OpResult<Vec<Datum>>;

/// What an evaluation may spend.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    elements: usize,
    work: u64,
}

impl Budget {
    /// For running a whole model: tensors of up to 2^31 elements, and any amount of work.
    pub const MODEL: Self = Self::new(1 << 31, u64::MAX);

    /// At most `elements` in any one tensor, and about `work` arithmetic operations in all.
    pub const fn new(elements: usize, work: u64) -> Self {
        Self { elements, work }
    }

    /// The same limit on tensors, with another on work.
    pub(crate) fn with_work(self, work: u64) -> Self {
        Self { work, ..self }
    }

    /// The work that is left.
    pub fn work(&self) -> u64 {
        self.work
    }

    pub(crate) fn spend(&mut self, work: u64) -> OpResult {
        self.work = self.work.checked_sub(work).ok_or(OpError::OverBudget)?;
        Ok(())
    }

    /// The number of elements in a shape, if one tensor may have that many.
    pub(crate) fn admit(&self, shape: &[usize]) -> OpResult<usize> {
        element_count(shape)
            .filter(|&count| count <= self.elements && limits::is_at_hand(count))
            .ok_or(OpError::OverBudget)
    }

    pub(crate) fn reserve(&mut self, shape: &[usize]) -> OpResult<usize> {
        let count = self.admit(shape)?;
        self.spend(count as u64).map(|()| count)
    }
}

/// What an evaluator may ask of the interpreter that runs it.
pub(crate) trait Machine {
    fn budget(&mut self) -> &mut Budget;

    /// The module that holds the node's bodies.
    fn module(&self) -> Option<&Module> {
        None
    }

    fn run_body(&mut self, _body: GraphId, _inputs: Vec<Datum>) -> OpResult<Vec<Datum>> {
        Err(OpError::Unsupported("a body cannot run here".into()))
    }

    /// A generator for the node that is running.
    fn generator(&mut self) -> OpResult<fastrand::Rng> {
        Err(OpError::Unsupported("it draws random numbers".into()))
    }
}

/// The machine for one pure node.
impl Machine for Budget {
    fn budget(&mut self) -> &mut Budget {
        self
    }
}

/// The context of an evaluator. It dereferences to the [`Call`], on which the shape rule has run and succeeded.
pub struct Eval<'a> {
    call: Call<'a>,
    data: &'a [Option<Datum>],
    pub(crate) machine: &'a mut dyn Machine,
}

/// What one node costs before any arithmetic, so that a loop of trivial nodes runs out of budget soon.
const WORK_PER_NODE: u64 = 1000;

impl Operator {
    /// Checks the node with the shape rule, charges the budget, and evaluates.
    pub(crate) fn run(
        &self,
        attributes: &Attributes,
        opset: i64,
        data: &[Option<Datum>],
        outputs: impl Iterator<Item = bool>,
        machine: &mut dyn Machine,
    ) -> OpResult<Vec<Datum>> {
        if !self.can_evaluate() {
            return Err(OpError::Unsupported("there is no evaluator for it".into()));
        }
        let inputs = data.iter().map(|datum| datum.as_ref().map(Fact::of_datum)).collect();
        let outputs = outputs.map(|wanted| wanted.then(Fact::default)).collect();
        let solver = &mut ();
        let (call, inferred) = self.infer(Call { kind: self.kind, attributes, opset, inputs, outputs }, solver);
        inferred.or_else(|error| if matches!(error, OpError::Unknown) { Ok(()) } else { Err(error) })?;
        for sizes in call.outputs.iter().flatten().filter_map(Fact::sizes) {
            machine.budget().reserve(&sizes)?;
        }
        let flops = self.cost_of(&call).and_then(|cost| cost.flops.as_size()).unwrap_or(0);
        machine.budget().spend(WORK_PER_NODE + flops as u64)?;
        let wanted = call.outputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        let results = match &self.eval {
            Some(eval) => eval(&mut Eval { call, data, machine })?,
            None => self.expanded(&call).unwrap_or(Err(OpError::Unknown))?.run(&call, data, machine)?,
        };
        crate::require!(results.len() >= wanted, "it gives {} outputs, not {wanted}", results.len());
        Ok(results)
    }

    /// Evaluates a pure operator outside any graph, and gives its first `outputs` results.
    #[doc(hidden)]
    pub fn apply(
        &self,
        attributes: &Attributes,
        opset: i64,
        inputs: impl IntoIterator<Item = Option<Array>>,
        outputs: usize,
        mut budget: Budget,
    ) -> OpResult<Vec<Array>> {
        let data: Vec<_> = inputs.into_iter().map(|input| input.map(Datum::Tensor)).collect();
        let results = self.run(attributes, opset, &data, std::iter::repeat_n(true, outputs), &mut budget)?;
        results.iter().take(outputs).map(|datum| tensor(datum).cloned()).collect()
    }
}

fn tensor(datum: &Datum) -> OpResult<&Array> {
    datum.as_array().ok_or_else(|| OpError::Invalid("a tensor is needed, not a sequence or an empty optional".into()))
}

impl<'a> Eval<'a> {
    /// An input of any kind.
    pub fn datum(&self, index: usize) -> OpResult<&'a Datum> {
        self.data
            .get(index)
            .and_then(Option::as_ref)
            .ok_or_else(|| OpError::Invalid(format!("input {index} is missing")))
    }

    /// An input that is a tensor.
    pub fn array(&self, index: usize) -> OpResult<&'a Array> {
        tensor(self.datum(index)?)
    }

    /// An optional input that is a tensor.
    pub fn optional(&self, index: usize) -> OpResult<Option<&'a Array>> {
        self.has_input(index).then(|| self.array(index)).transpose()
    }

    /// The first element of an optional input.
    pub(crate) fn scalar<T: Lane>(&self, index: usize) -> OpResult<Option<T>> {
        let Some(array) = self.optional(index)? else { return Ok(None) };
        Ok(array.values()?.first().copied())
    }

    /// All inputs, which must be tensors.
    pub fn arrays(&self) -> OpResult<Vec<&'a Array>> {
        (0..self.input_count()).map(|index| self.array(index)).collect()
    }

    /// The shape that the shape rule gave an output. The budget has been charged for it.
    pub fn output_sizes(&self, index: usize) -> OpResult<Vec<usize>> {
        // The inputs are concrete, so a shape rule leaves a size open only if it is contested.
        let contested = || OpError::Unsupported("runtimes and the spec do not agree on the size of its output".into());
        self.output(index)?.sizes().ok_or_else(contested)
    }

    /// The element type that the shape rule gave an output.
    pub fn output_elem(&self, index: usize) -> OpResult<ElemType> {
        self.output(index)?.elem().ok_or(OpError::Unknown)
    }

    /// Charges the budget for a scratch or data-dependent tensor, before it is allocated. Gives its element count.
    pub fn reserve(&mut self, shape: &[usize]) -> OpResult<usize> {
        self.machine.budget().reserve(shape)
    }

    /// Charges the budget for work that the cost rule does not cover.
    pub fn spend(&mut self, work: u64) -> OpResult {
        self.machine.budget().spend(work)
    }
}

impl<'a> std::ops::Deref for Eval<'a> {
    type Target = Call<'a>;

    fn deref(&self) -> &Call<'a> {
        &self.call
    }
}
