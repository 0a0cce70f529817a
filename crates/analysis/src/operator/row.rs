use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use surgec_ir::Dim;

use super::{Call, Definition, Eval, Expand, Expanded, FloatForms, Infer, Magnitude, Numerics, OpResult};
use crate::fact::Datum;

bitflags::bitflags! {
    /// Properties that analyses and rewrites rely on. The numbers behind them may change.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Traits: u32 {
        /// Each element of the one output depends only on the same position of the inputs, which all broadcast.
        const ELEMENTWISE = 1;
        /// The order of the inputs does not matter.
        const COMMUTATIVE = 1 << 1;
        /// Two runs may differ, so it is never folded or merged.
        const RANDOM = 1 << 2;
        /// Output 0 has input 0's elements in the same order.
        const RESHAPES = 1 << 3;
        /// Each output element is a copy of one of input 0, chosen by the other inputs and the attributes.
        const SELECTS = 1 << 4;
        /// It marks quantization for the runtime, so it is never folded away.
        const QUANTIZATION = 1 << 5;
        /// It reads the shapes and types of its inputs, but no elements.
        const SHAPE_ONLY = 1 << 6;
        /// It reduces input 0 over `axes`, and has `keepdims`.
        const REDUCTION = 1 << 7;
        /// The size of an output depends on the elements of a data input.
        const DATA_DEPENDENT = 1 << 8;
        /// Evaluation can fail on some element values, such as an index out of range, so it is never deferred.
        const FALLIBLE = 1 << 9;
        /// Its result can jump when a float input moves by one rounding error, as that of Floor or ArgMax does.
        const DISCONTINUOUS = 1 << 10;
        /// Scaling a channel of input 0, on axis 1, by a positive factor scales the same channel of output 0 alike.
        const HOMOGENEOUS = 1 << 15;

        // The hidden traits serve the built-in passes. A row that lacks one promises nothing.

        /// It is a convolution or matrix product, or is built around one.
        #[doc(hidden)]
        const PRODUCT = 1 << 20;
        /// It is an RNN, GRU or LSTM, with their common order of inputs.
        #[doc(hidden)]
        const RECURRENT = 1 << 21;
        /// Runtimes fuse it into the convolution or matrix product before it.
        #[doc(hidden)]
        const EPILOGUE = 1 << 22;
        /// It is elementwise in input 0, but its other inputs do not broadcast in the usual way.
        #[doc(hidden)]
        const PER_ELEMENT = 1 << 23;
        /// It reads an image at coordinates that are floats, or computes such coordinates.
        #[doc(hidden)]
        const SAMPLES = 1 << 24;
        /// Each element of the result is 0, or one of an input of the result's type.
        #[doc(hidden)]
        const CHOOSES = 1 << 25;
        /// The result depends on no more than the order of the inputs' elements.
        #[doc(hidden)]
        const COMPARES = 1 << 26;
        /// On integers, a wider type gives the same low bits.
        #[doc(hidden)]
        const WRAPS = 1 << 27;
        /// An attribute or an input names the type of the result, or the result is a matter of bits.
        #[doc(hidden)]
        const TYPED = 1 << 28;
        /// No element of the result is below 0.
        #[doc(hidden)]
        const NON_NEGATIVE = 1 << 29;
        /// An element of the result is 0 where those of all inputs are.
        #[doc(hidden)]
        const KEEPS_ZERO = 1 << 30;
        /// Scaling its one data input by any number scales the result alike.
        #[doc(hidden)]
        const LINEAR = 1 << 31;
    }
}

/// The arithmetic of one node.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Cost {
    /// Multiply-accumulates of convolutions and matrix products, without the bias.
    pub macs: Dim,
    /// All arithmetic. A multiply-accumulate counts 2, and any other operation on an element 1.
    pub flops: Dim,
}

impl Cost {
    /// No arithmetic.
    pub const FREE: Self = Self { macs: Dim::ZERO, flops: Dim::ZERO };

    /// This many multiply-accumulates.
    pub fn macs(macs: Dim) -> Self {
        Self { macs, flops: macs * 2 }
    }

    /// This many operations that are no multiply-accumulates.
    pub fn flops(flops: Dim) -> Self {
        Self { macs: Dim::ZERO, flops }
    }
}

impl std::ops::Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { macs: self.macs + other.macs, flops: self.flops + other.flops }
    }
}

type ShapeRule = Arc<dyn Fn(&mut Infer) -> OpResult + Send + Sync>;
type Evaluator = Arc<dyn Fn(&mut Eval) -> OpResult<Vec<Datum>> + Send + Sync>;
type CostRule = Arc<dyn Fn(&Call) -> OpResult<Cost> + Send + Sync>;

/// One row of the operator table: all that surgec knows of an operator.
#[derive(Clone)]
pub struct Operator {
    pub(crate) kind: &'static str,
    pub(crate) since: i64,
    pub(crate) inputs: RangeInclusive<usize>,
    pub(crate) outputs: RangeInclusive<usize>,
    pub(crate) traits: Traits,
    pub(crate) numerics: Numerics,
    pub(crate) shape: ShapeRule,
    pub(crate) eval: Option<Evaluator>,
    pub(crate) cost: Option<CostRule>,
    pub(crate) expansion: Option<Definition>,
}

impl std::fmt::Debug for Operator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Operator").field("kind", &self.kind).field("since", &self.since).finish_non_exhaustive()
    }
}

impl Operator {
    /// An operator with one input and one output. `kind` is `Name`, or `domain::Name`.
    ///
    /// The shape rule runs before the evaluator too, on concrete inputs. So it is the one place that checks the node.
    pub fn new(kind: &'static str, shape: fn(&mut Infer) -> OpResult) -> Self {
        Self::with_shape_rule(kind, Arc::new(shape))
    }

    /// Like [`Operator::new`], for an operator that is known only at run time. Its name is never freed.
    pub fn from_closure(kind: &str, shape: impl Fn(&mut Infer) -> OpResult + Send + Sync + 'static) -> Self {
        Self::with_shape_rule(kind.to_owned().leak(), Arc::new(shape))
    }

    fn with_shape_rule(kind: &'static str, shape: ShapeRule) -> Self {
        Self {
            kind,
            since: 0,
            inputs: 1..=1,
            outputs: 1..=1,
            traits: Traits::empty(),
            numerics: Numerics::default(),
            shape,
            eval: None,
            cost: None,
            expansion: None,
        }
    }

    /// The first opset that has the operator. In an older one, a node of this name is unknown.
    pub fn since(self, since: i64) -> Self {
        Self { since, ..self }
    }

    /// How many inputs a node may have, in any opset. The least number of them may not be left out.
    pub fn inputs(self, inputs: RangeInclusive<usize>) -> Self {
        Self { inputs, ..self }
    }

    /// How many outputs a node may have.
    pub fn outputs(self, outputs: RangeInclusive<usize>) -> Self {
        Self { outputs, ..self }
    }

    /// Adds traits.
    pub fn traits(self, traits: Traits) -> Self {
        Self { traits: self.traits | traits, ..self }
    }

    /// The float types that it has besides FP32.
    pub(crate) fn floats(mut self, forms: FloatForms) -> Self {
        self.numerics.forms = forms;
        self
    }

    /// The usual float types: FP16 and FP64 in any opset, and BF16 from this one on.
    pub(crate) fn bf16_since(self, opset: i64) -> Self {
        self.floats(FloatForms::bf16_since(opset))
    }

    pub(crate) fn magnitude(mut self, magnitude: Magnitude) -> Self {
        self.numerics.magnitude = magnitude;
        self
    }

    /// See [`Numerics::fp32_inputs`].
    pub(crate) fn fp32_inputs(mut self, indices: Range<usize>) -> Self {
        self.numerics.fp32_inputs = indices;
        self
    }

    /// See [`Numerics::fp32_outputs`].
    pub(crate) fn fp32_outputs(mut self, indices: Range<usize>) -> Self {
        self.numerics.fp32_outputs = indices;
        self
    }

    /// See [`Numerics::exact_inputs`].
    pub(crate) fn exact_inputs(mut self, indices: Range<usize>) -> Self {
        self.numerics.exact_inputs = indices;
        self
    }

    /// The evaluator. It gives at least as many results as the node has outputs.
    pub fn eval(self, eval: fn(&mut Eval) -> OpResult<Vec<Datum>>) -> Self {
        self.eval_closure(eval)
    }

    /// Like [`Operator::eval`], with a closure.
    pub fn eval_closure(self, eval: impl Fn(&mut Eval) -> OpResult<Vec<Datum>> + Send + Sync + 'static) -> Self {
        Self { eval: Some(Arc::new(eval)), ..self }
    }

    /// The definition by standard operators, if there is one.
    #[doc(hidden)]
    pub fn definition(&self) -> Option<Expand> {
        self.expansion.map(|definition| definition.expand)
    }

    pub(super) fn expanded(&self, call: &Call) -> Option<OpResult<Expanded>> {
        Some(self.expansion?.write_out(call))
    }

    /// The cost rule.
    pub fn cost(self, cost: fn(&Call) -> OpResult<Cost>) -> Self {
        self.cost_closure(cost)
    }

    /// Like [`Operator::cost`], with a closure.
    pub fn cost_closure(self, cost: impl Fn(&Call) -> OpResult<Cost> + Send + Sync + 'static) -> Self {
        Self { cost: Some(Arc::new(cost)), ..self }
    }

    /// The cost rule of an operator that does no arithmetic.
    pub fn free(self) -> Self {
        self.cost(|_| Ok(Cost::FREE))
    }

    /// `Name`, or `domain::Name`.
    pub fn kind(&self) -> &'static str {
        self.kind
    }

    /// The first opset that has the operator.
    pub fn first_opset(&self) -> i64 {
        self.since
    }

    /// How many inputs, and how many outputs, a node may have.
    #[doc(hidden)]
    pub fn arity(&self) -> [&RangeInclusive<usize>; 2] {
        [&self.inputs, &self.outputs]
    }

    /// Whether the operator has any of these traits.
    pub fn is(&self, traits: Traits) -> bool {
        self.traits.intersects(traits)
    }

    /// What a change of precision needs to know.
    #[doc(hidden)]
    pub fn numerics(&self) -> &Numerics {
        &self.numerics
    }

    /// Whether there is an evaluator.
    #[doc(hidden)]
    pub fn can_evaluate(&self) -> bool {
        self.eval.is_some() || self.expansion.is_some()
    }

    /// Whether there is a cost rule.
    #[doc(hidden)]
    pub fn has_cost(&self) -> bool {
        self.cost.is_some() || self.expansion.is_some()
    }

    /// The cost of a call, if there is a rule and the shapes that it needs are known.
    #[doc(hidden)]
    pub fn cost_of(&self, call: &Call) -> Option<Cost> {
        let cost = self.cost.as_ref().map_or_else(|| self.expanded(call)?.ok()?.cost(), |cost| cost(call).ok());
        cost.filter(|cost| cost.macs.is_known() && cost.flops.is_known())
    }
}
