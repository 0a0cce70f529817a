//! An operator written out in standard operators. The one description serves shapes, evaluation, cost and lowering.

mod formulas;
mod heads;
mod quantized;
mod term;

use std::cell::RefCell;

use surgec_ir::{Array, Attributes, ElemType, Tensor};

use super::{Call, Cost, Machine, OpError, OpResult, Operators};
use crate::fact::{Datum, Fact};
pub use heads::Scores;
pub use term::{IntoTerm, Term};

/// Writes a node out: reads it from the [`Expansion`], and [gives](Expansion::give) a term for each output.
pub type Expand = fn(&Expansion) -> OpResult;

/// The opset in which the expansion of a row is inferred and evaluated.
const DEFINITION_OPSET: i64 = 23;

/// Before this opset there are no negative axes, and no Range or Round.
const OLDEST_OPSET: i64 = 11;

/// The expansion of a row, with the table that holds its steps. That table is made of rows, so it is fetched late.
#[derive(Clone, Copy)]
pub(crate) struct Definition {
    pub(crate) expand: Expand,
    pub(crate) operators: fn() -> &'static Operators,
}

impl Definition {
    pub(super) fn write_out(self, call: &Call) -> OpResult<Expanded> {
        Expanded::new((self.operators)(), self.expand, call, DEFINITION_OPSET)
    }
}

/// Where a value of an expansion comes from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Step {
    /// This input of the node that is written out.
    Input(usize),
    Constant(Tensor),
    /// A standard operator with one output. Its inputs are the positions of earlier steps.
    Node {
        kind: &'static str,
        inputs: Vec<Option<usize>>,
        attributes: Attributes,
    },
}

/// A finished expansion.
#[derive(Debug)]
pub struct Expanded {
    operators: &'static Operators,
    steps: Vec<Step>,
    facts: Vec<Fact>,
    results: Vec<Option<usize>>,
    cost: Option<Cost>,
    opset: i64,
}

/// An expansion that is being written. It dereferences to the [`Call`] of the node.
///
/// Adding a step never fails on the spot, so that formulas read as formulas: the first error is kept for the end.
pub struct Expansion<'a> {
    call: &'a Call<'a>,
    operators: &'a Operators,
    written: RefCell<Expanded>,
    error: RefCell<Option<OpError>>,
}

impl<'a> Expansion<'a> {
    fn add(&'a self, step: Step, fact: Fact) -> Term<'a> {
        let mut written = self.written.borrow_mut();
        written.steps.push(step);
        written.facts.push(fact);
        Term { expansion: self, step: written.steps.len() - 1 }
    }

    /// The value of a result, or a stand-in while the error is kept.
    fn or_note<T: Default>(&self, result: OpResult<T>) -> T {
        result.unwrap_or_else(|error| {
            self.error.borrow_mut().get_or_insert(error);
            T::default()
        })
    }

    /// The version of the default domain that the steps must have their form of.
    pub fn standard_opset(&self) -> i64 {
        self.written.borrow().opset
    }

    /// Whether that opset has an operator.
    pub fn has(&self, kind: &str) -> bool {
        self.operators.get(kind).is_some_and(|row| row.since <= self.standard_opset())
    }

    /// Goes on if `holds`, and else gives up on a variant that is not written out.
    pub fn only_if(&self, holds: bool, otherwise: &str) -> OpResult {
        if holds { Ok(()) } else { Err(OpError::Unsupported(otherwise.into())) }
    }

    /// The node's attributes, without those named.
    pub fn attributes_but(&self, names: &[&str]) -> Attributes {
        let mut attributes = self.call.attributes.clone();
        for name in names.iter() {
            attributes.remove(name);
        }
        attributes
    }

    /// One entry of an attribute such as `strides`.
    pub fn entry(&self, name: &str, at: usize, default: i64) -> i64 {
        self.ints(name).and_then(|list| list.get(at).copied()).unwrap_or(default)
    }

    /// An input that must be there.
    pub fn term(&'a self, index: usize) -> OpResult<Term<'a>> {
        Ok(self.add(Step::Input(index), self.input(index)?.clone()))
    }

    /// An optional input.
    pub fn optional(&'a self, index: usize) -> Option<Term<'a>> {
        self.term(index).ok()
    }

    /// A constant.
    pub fn tensor(&'a self, tensor: impl Into<Tensor>) -> Term<'a> {
        let tensor = tensor.into();
        let fact = Fact::of_constant(&tensor);
        self.add(Step::Constant(tensor), fact)
    }

    /// A constant of numbers, rounded to a type.
    pub fn numbers(&'a self, elem: ElemType, shape: &[usize], values: Vec<f64>) -> Term<'a> {
        let array = Array::from_values(elem, shape, values).map(Some).map_err(OpError::from);
        self.tensor(self.or_note(array).unwrap_or_else(|| Array::scalar(0f32)))
    }

    /// An int64 vector.
    pub fn vector(&'a self, values: &[i64]) -> Term<'a> {
        self.tensor(Tensor::vector(values))
    }

    /// A standard operator's one output.
    pub fn node(&'a self, kind: &'static str, inputs: &[Option<Term<'a>>], attributes: Attributes) -> Term<'a> {
        let inputs = &inputs[..inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1)];
        let fact = self.or_note(self.inferred(kind, inputs, &attributes));
        let inputs = inputs.iter().map(|input| input.map(|term| term.step)).collect();
        self.add(Step::Node { kind, inputs, attributes }, fact)
    }

    fn inferred(&self, kind: &str, inputs: &[Option<Term>], attributes: &Attributes) -> OpResult<Fact> {
        let opset = self.standard_opset();
        let row = self.operators.get(kind).filter(|_| self.has(kind));
        let row = row.ok_or_else(|| OpError::Unsupported(format!("opset {opset} has no {kind}")))?;
        let inputs = inputs.iter().map(|input| input.map(Term::fact)).collect();
        let call = Call { kind, attributes, opset, inputs, outputs: [Some(Fact::default())].into() };
        let solver = &mut ();
        let (call, inferred) = row.infer(call, solver);
        inferred.or_else(|error| if matches!(error, OpError::Unknown) { Ok(()) } else { Err(error) })?;
        let mut written = self.written.borrow_mut();
        written.cost = written.cost.zip(row.cost_of(&call)).map(|(sum, cost)| sum + cost);
        call.output(0).cloned()
    }

    /// Says what an output of the node is.
    pub fn give(&self, output: usize, term: Term) -> OpResult {
        let results = &mut self.written.borrow_mut().results;
        results.resize(results.len().max(output + 1), None);
        results[output] = Some(term.step);
        Ok(())
    }
}

impl<'a> std::ops::Deref for Expansion<'a> {
    type Target = Call<'a>;

    fn deref(&self) -> &Call<'a> {
        self.call
    }
}

impl Expanded {
    /// Writes a node out in the forms of one opset of the default domain. The steps are rows of `operators`.
    pub fn new(operators: &'static Operators, expand: Expand, call: &Call, opset: i64) -> OpResult<Self> {
        let written = RefCell::new(Self {
            operators,
            steps: Vec::new(),
            facts: Vec::new(),
            results: Vec::new(),
            cost: Some(Cost::FREE),
            opset,
        });
        let expansion = Expansion { call, operators, written, error: RefCell::default() };
        expansion.only_if(opset >= OLDEST_OPSET, "its opset is too old; see `raise-opset`")?;
        let ended = expand(&expansion);
        expansion.error.take().map_or(ended, Err)?;
        Ok(expansion.written.into_inner())
    }

    /// The steps, in an order that runs.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The step that is an output of the node, if the expansion covers that output.
    pub fn result(&self, output: usize) -> Option<usize> {
        *self.results.get(output)?
    }

    pub(super) fn fact(&self, output: usize) -> Option<Fact> {
        Some(self.facts[self.result(output)?].without_values())
    }

    pub(super) fn cost(&self) -> Option<Cost> {
        self.cost
    }

    /// Runs the steps, and gives the outputs that `call` asks for.
    pub(super) fn run(&self, call: &Call, data: &[Option<Datum>], machine: &mut dyn Machine) -> OpResult<Vec<Datum>> {
        let mut values: Vec<Option<Datum>> = Vec::new();
        for step in &self.steps {
            values.push(match step {
                Step::Input(index) => data[*index].clone(),
                Step::Constant(tensor) => Some(tensor.load()?.into()),
                Step::Node { kind, inputs, attributes } => {
                    let row = self.operators.get(kind).ok_or(OpError::Unknown)?;
                    let inputs: Vec<_> = inputs.iter().map(|&input| values[input?].clone()).collect();
                    row.run(attributes, self.opset, &inputs, [true].into_iter(), machine)?.into_iter().next()
                }
            });
        }
        let output = |index: usize| match self.result(index).and_then(|step| values[step].clone()) {
            None if call.has_output(index) => Err(OpError::Unsupported(format!("its output {index} is not computed"))),
            datum => Ok(datum.unwrap_or(Datum::Absent)),
        };
        (0..call.output_count()).map(output).collect()
    }
}
