use surgec_analysis::{NodeRef, ValueRef, moved_attributes};
use surgec_ir::{AttrValue, Attributes, Fragment, GraphId, Module, NodeId, OpName, Position, Tensor, ValueId};

use super::operand::{IntoOperand, IntoOperands, NewConstants, Operand, Slot};
use super::revision::revised;

#[derive(Debug)]
pub(super) struct Planned {
    pub(super) op: OpName,
    pub(super) inputs: Vec<Operand>,
    pub(super) attributes: Attributes,
    /// Whether each output is there.
    pub(super) outputs: Vec<bool>,
    /// The node that this one continues, and whose name and notes it takes.
    pub(super) like: Option<NodeId>,
}

#[derive(Debug)]
pub(super) enum PatchStep {
    Node(Planned),
    Inline { fragment: Box<Fragment>, inputs: Vec<(ValueId, Operand)>, outputs: Vec<ValueId> },
}

/// A term that a patch adds, and that may cancel against another. See [`Patch::cancels`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Cancellation {
    /// How many times larger the term is than the result.
    pub(super) ratio: f64,
    /// The layer whose sum it cancels.
    pub(super) layer: Option<NodeId>,
}

/// What a rule says about its patch.
#[derive(Debug, Default)]
pub(super) struct Claims {
    pub(super) cancellations: Vec<Cancellation>,
    /// The values that will hold other numbers.
    pub(super) changed: Vec<ValueId>,
    /// Further rules that are counted as having fired.
    pub(super) credits: Vec<&'static str>,
}

/// A replacement that a rule proposes: new nodes, and which old values their results stand in for.
///
/// Building one changes nothing. The rewriter adds the nodes before the root, infers their shapes, redirects the uses,
/// hands over names and removes what died. It drops a patch whose results have another type or shape.
#[derive(Debug)]
pub struct Patch {
    pub(super) root: NodeId,
    pub(super) at: Position,
    pub(super) constants: NewConstants,
    pub(super) steps: Vec<PatchStep>,
    pub(super) replacements: Vec<(ValueId, Operand)>,
    pub(super) claims: Claims,
    root_output: Option<ValueId>,
    opset: i64,
    results: usize,
}

impl Patch {
    /// An empty patch for the node that a rule was given.
    pub fn new(root: NodeRef) -> Self {
        Self {
            root: root.id(),
            at: Position::Before(root.id()),
            constants: NewConstants::default(),
            steps: Vec::new(),
            replacements: Vec::new(),
            claims: Claims::default(),
            root_output: root.node().output(0),
            opset: root.opset(),
            results: 0,
        }
    }

    /// Whether a new node has taken over another's body, as the copy of a node with a stray graph attribute does.
    pub(crate) fn shares_a_body(&self) -> bool {
        self.steps
            .iter()
            .any(|step| matches!(step, PatchStep::Node(planned) if planned.attributes.bodies().next().is_some()))
    }

    /// An empty patch whose nodes have their form of another opset than the model's.
    pub(crate) fn in_opset(root: NodeRef, opset: i64) -> Self {
        Self { opset, ..Self::new(root) }
    }

    /// The patch that puts an existing value or a constant in place of the root's first output.
    pub fn forward(root: NodeRef, value: impl IntoOperand) -> Option<Self> {
        Self::new(root).finish(value)
    }

    /// The patch that puts one new node without attributes in place of the root's first output.
    pub(crate) fn single(root: NodeRef, op: &str, inputs: impl IntoOperands) -> Option<Self> {
        let mut patch = Self::new(root);
        let result = patch.op(op, inputs);
        patch.finish(result)
    }

    /// Adds the new nodes here, not before the root.
    #[doc(hidden)]
    pub fn place_at(&mut self, at: Position) {
        self.at = at;
    }

    /// The version of the default domain that the new nodes must have their form of.
    pub fn opset(&self) -> i64 {
        self.opset
    }

    /// Turns anything that a node can read into an [`Operand`].
    pub fn operand(&mut self, operand: impl IntoOperand) -> Operand {
        operand.into_operand(&mut self.constants)
    }

    /// A new constant that is named after the one that it is derived from: `w` gives `w_rev1`, and that `w_rev2`.
    pub fn weight(&mut self, like: ValueRef, tensor: Tensor) -> Operand {
        self.constants.add(revised(like.view().module()[like.id()].name()), tensor)
    }

    /// Says that a value, or what replaces it, will hold other numbers, as those do that a moved scale passes.
    /// It gets a new name as a [weight](Patch::weight) does, so that a name that survives means the same values.
    pub fn changes(&mut self, value: impl Into<ValueId>) {
        self.claims.changed.push(value.into());
    }

    /// Says that the new nodes add a term of the size `term`, which may cancel against another and leave only
    /// something of the size `result`. The rewriter drops the patch if that costs too many digits.
    ///
    /// Only a rule that computes new weights for a layer need say so. The rewriter reads elementwise arithmetic itself.
    pub fn cancels(&mut self, term: f64, result: f64) {
        self.note_cancellation(None, term, result);
    }

    /// Like [`Patch::cancels`], where the other term is the sum that a layer of the model computes already.
    pub(crate) fn cancels_against(&mut self, layer: NodeRef, term: f64, result: f64) {
        self.note_cancellation(Some(layer.id()), term, result);
    }

    fn note_cancellation(&mut self, layer: Option<NodeId>, term: f64, result: f64) {
        let ratio = if term == 0.0 { 0.0 } else { (term / result).abs() };
        let ratio = if ratio.is_nan() { f64::INFINITY } else { ratio };
        match self.claims.cancellations.iter_mut().find(|earlier| earlier.layer == layer) {
            Some(earlier) => earlier.ratio = earlier.ratio.max(ratio),
            None => self.claims.cancellations.push(Cancellation { ratio, layer }),
        }
    }

    /// Has the report count a further rule if the patch is applied. It is still one rewrite.
    pub(crate) fn credit(&mut self, rule: &'static str) {
        self.claims.credits.push(rule);
    }

    /// Adds a node with one output and no attributes.
    pub fn op(&mut self, op: impl Into<OpName>, inputs: impl IntoOperands) -> Operand {
        self.node(op, inputs).one()
    }

    /// Starts a node, which [`PatchNode::one`] or [`PatchNode::many`] adds.
    pub fn node(&mut self, op: impl Into<OpName>, inputs: impl IntoOperands) -> PatchNode<'_> {
        let inputs = inputs.into_operands(&mut self.constants);
        let planned =
            Planned { op: op.into(), inputs, attributes: Attributes::default(), outputs: Vec::new(), like: None };
        PatchNode { patch: self, planned }
    }

    /// Starts a node with the operator, inputs, attributes and name of one that has no body.
    pub fn copy(&mut self, node: NodeRef) -> PatchNode<'_> {
        let mut copy = self.node(node.node().op().clone(), node.node().inputs().to_vec()).like(node);
        copy.planned.attributes = node.node().attributes().clone();
        copy
    }

    /// Adds a copy of the nodes of a body or function, reading `inputs`, and gives its outputs. For a function,
    /// `arguments` are what its attribute references mean.
    #[doc(hidden)]
    pub fn inline(
        &mut self,
        module: &Module,
        graph: GraphId,
        inputs: &[Operand],
        arguments: Option<&Attributes>,
    ) -> Vec<Operand> {
        let mut fragment = Box::new(Fragment::of_graph(module, graph));
        arguments.into_iter().for_each(|arguments| fragment.bind(arguments));
        let given = inputs.iter().copied().chain(std::iter::repeat(Operand::ABSENT));
        let inputs = module[graph].inputs().iter().map(|input| input.value).zip(given).collect();
        let outputs: Vec<ValueId> = module[graph].outputs().iter().map(|output| output.value()).collect();
        let results = self.take_results(outputs.len());
        self.steps.push(PatchStep::Inline { fragment, inputs, outputs });
        results
    }

    fn take_results(&mut self, count: usize) -> Vec<Operand> {
        self.results += count;
        (self.results - count..self.results).map(|index| Operand(Slot::Result(index))).collect()
    }

    /// Makes every use of `old` read `new`.
    pub fn replace(&mut self, old: impl Into<ValueId>, new: impl IntoOperand) {
        let new = self.operand(new);
        self.replacements.push((old.into(), new));
    }

    /// Puts `new` in place of the root's first output, and ends the rule.
    pub fn finish(mut self, new: impl IntoOperand) -> Option<Self> {
        self.replace(self.root_output?, new);
        Some(self)
    }

    /// Puts `new` in place of the root's outputs, in order, and ends the rule.
    pub fn finish_all(mut self, root: NodeRef, new: impl IntoOperands) -> Option<Self> {
        let new = new.into_operands(&mut self.constants);
        let pairs = root.node().outputs().iter().zip(new).filter_map(|(old, new)| Some(((*old)?, new)));
        self.replacements.extend(pairs);
        Some(self)
    }
}

/// A node of a [`Patch`] that is being put together.
#[must_use = "the node is added by `one` or `many`"]
pub struct PatchNode<'a> {
    patch: &'a mut Patch,
    planned: Planned,
}

impl PatchNode<'_> {
    /// Sets an attribute.
    pub fn attr(mut self, name: &str, value: impl Into<AttrValue>) -> Self {
        self.planned.attributes.set(name, value);
        self
    }

    /// Removes an attribute.
    pub fn without(mut self, name: &str) -> Self {
        self.planned.attributes.remove(name);
        self
    }

    /// Sets an input.
    pub fn input(mut self, index: usize, operand: impl IntoOperand) -> Self {
        let inputs = &mut self.planned.inputs;
        inputs.resize(inputs.len().max(index + 1), Operand::ABSENT);
        inputs[index] = self.patch.operand(operand);
        self
    }

    /// Sets a list such as `axes`, `split`, `starts` or `pads`, as the attribute or the input that the opset wants.
    pub fn list(self, name: &str, values: &[i64]) -> Self {
        match moved_attributes(self.planned.op.kind())
            .find(|moved| moved.name == name && moved.since <= self.patch.opset)
        {
            Some(moved) => self.input(moved.input, Tensor::vector(values)),
            None => self.attr(name, values),
        }
    }

    /// Gives the node the name and notes of one that it continues.
    pub fn like(mut self, node: NodeRef) -> Self {
        self.planned.like = Some(node.id());
        self
    }

    /// Adds the node with one output.
    pub fn one(self) -> Operand {
        self.many(1)[0]
    }

    /// Adds the node with this many outputs.
    pub fn many(self, count: usize) -> Vec<Operand> {
        self.some(vec![true; count])
    }

    /// Adds the node with those outputs that are `wanted`. It gives an operand for each position all the same.
    #[doc(hidden)]
    pub fn some(mut self, wanted: Vec<bool>) -> Vec<Operand> {
        while self.planned.inputs.last() == Some(&Operand::ABSENT) {
            self.planned.inputs.pop();
        }
        let results = self.patch.take_results(wanted.len());
        self.patch.steps.push(PatchStep::Node(Planned { outputs: wanted, ..self.planned }));
        results
    }
}
