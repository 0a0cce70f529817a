//! Read-only handles to nodes and values that carry the module and its facts, for matching patterns.

use surgec_ir::{Attributes, Dim, ElemType, Module, Node, NodeId, Tensor, Use, ValueId};

use crate::fact::Fact;
use crate::infer::Facts;
use crate::operator::{Call, Cost, Operator, Operators, Traits, has_steps};

/// A module with its facts and the operator table.
#[derive(Clone, Copy)]
pub struct View<'a> {
    module: &'a Module,
    facts: &'a Facts,
    operators: &'a Operators,
    protected: &'a [NodeId],
}

impl<'a> View<'a> {
    /// `facts` must be those of `module` as it is now.
    pub fn new(module: &'a Module, facts: &'a Facts, operators: &'a Operators) -> Self {
        Self { module, facts, operators, protected: &[] }
    }

    /// Hides these nodes, which are sorted, from patterns: they are no value's producer or sole user.
    #[doc(hidden)]
    pub fn protecting(self, protected: &'a [NodeId]) -> Self {
        Self { protected, ..self }
    }

    /// The module.
    pub fn module(self) -> &'a Module {
        self.module
    }

    /// The facts.
    pub fn facts(self) -> &'a Facts {
        self.facts
    }

    /// The operator table.
    pub fn operators(self) -> &'a Operators {
        self.operators
    }

    /// A handle to a node.
    pub fn node(self, id: NodeId) -> NodeRef<'a> {
        NodeRef { view: self, id }
    }

    /// A handle to a value.
    pub fn value(self, id: ValueId) -> ValueRef<'a> {
        ValueRef { view: self, id }
    }
}

/// A node with what is known of it. It dereferences to its [`Attributes`].
#[derive(Clone, Copy)]
pub struct NodeRef<'a> {
    view: View<'a>,
    id: NodeId,
}

impl<'a> NodeRef<'a> {
    /// The node's id.
    pub fn id(self) -> NodeId {
        self.id
    }

    /// The module, facts and operators around the node.
    pub fn view(self) -> View<'a> {
        self.view
    }

    /// The node in the IR.
    pub fn node(self) -> &'a Node {
        &self.view.module[self.id]
    }

    /// The operator: `Name`, or `domain::Name`.
    pub fn kind(self) -> &'a str {
        self.node().kind()
    }

    /// The version of the default domain where the node is.
    pub fn opset(self) -> i64 {
        self.view.module.opsets_in(self.node().graph()).get("").unwrap_or(0)
    }

    /// The node's row in the operator table.
    pub fn operator(self) -> Option<&'a Operator> {
        Some(self.view.operators.of(self.view.module, self.id)?.0)
    }

    /// Whether the operator is known and has any of these traits.
    pub fn is(self, traits: Traits) -> bool {
        self.operator().is_some_and(|operator| operator.is(traits))
    }

    /// Whether the result can jump when a float input moves by one rounding error: the operator is
    /// [`Traits::DISCONTINUOUS`], a cast to integers, booleans or tiny floats, or a MaxPool that gives indices.
    pub fn is_discontinuous(self) -> bool {
        let casts_like_integer =
            self.kind() == "CastLike" && self.output(0).and_then(ValueRef::elem).is_some_and(has_steps);
        casts_like_integer || self.view.operators.is_discontinuous(self.view.module, self.id)
    }

    /// Whether the user has not protected the node, and inference has not found that it cannot run.
    pub fn is_rewritable(self) -> bool {
        self.view.facts.fault(self.id).is_none() && self.view.protected.binary_search(&self.id).is_err()
    }

    /// Whether the node is known to give the same results for the same operands, with all nodes of its bodies.
    pub fn is_deterministic(self) -> bool {
        let module = self.view.module;
        let trains = self.kind() == "Dropout" && self.input(2).is_some_and(|mode| mode.uniform() != Some(0.0));
        let mut inner = self.node().bodies().flat_map(|body| module.nodes(body));
        self.operator().is_some_and(|operator| !operator.is(Traits::RANDOM))
            && !trains
            && inner.all(|node| self.view.node(node).is_deterministic())
    }

    /// The node as an operator's rules see it. Its getters hide what is an attribute in one opset and an input in another.
    pub fn call(self) -> Call<'a> {
        let (node, facts) = (self.node(), self.view.facts);
        let opset = self.view.module.opsets_in(node.graph()).get(node.op().domain()).unwrap_or(0);
        let outputs = node.outputs().iter().map(|output| output.map(|output| facts[output].clone())).collect();
        Call { outputs, ..Call::of_node(node, node.attributes(), opset, |input| facts[input].clone()) }
    }

    /// The node's own arithmetic, without that of its bodies.
    pub fn cost(self) -> Option<Cost> {
        self.operator().filter(|_| self.view.facts.fault(self.id).is_none())?.cost_of(&self.call())
    }

    /// One input, if it is there.
    pub fn input(self, index: usize) -> Option<ValueRef<'a>> {
        self.node().input(index).map(|input| self.view.value(input))
    }

    /// One output, if it is there.
    pub fn output(self, index: usize) -> Option<ValueRef<'a>> {
        self.node().output(index).map(|output| self.view.value(output))
    }

    /// The inputs that are there.
    pub fn inputs(self) -> impl Iterator<Item = ValueRef<'a>> {
        self.node().inputs().iter().flatten().map(move |&input| self.view.value(input))
    }

    /// The outputs that are there.
    pub fn outputs(self) -> impl Iterator<Item = ValueRef<'a>> {
        self.node().outputs().iter().flatten().map(move |&output| self.view.value(output))
    }

    /// The inputs of a node that has exactly `N`.
    pub fn operands<const N: usize>(self) -> Option<[ValueRef<'a>; N]> {
        let inputs: &[Option<ValueId>; N] = self.node().inputs().try_into().ok()?;
        let first = (*inputs.first()?).filter(|_| inputs.iter().all(Option::is_some))?;
        Some(inputs.map(|input| self.view.value(input.unwrap_or(first))))
    }

    /// The node that computes `input` for this one alone and in the same graph, so that the two can become one.
    pub fn feeder(self, input: ValueRef<'a>) -> Option<Self> {
        let feeder = input.producer().filter(|feeder| feeder.output(0) == Some(input))?;
        if input.use_count() > 1 {
            tracing::trace!("declined at {self}: the output of {feeder} has another user");
        }
        (feeder.follower() == Some(self)).then_some(feeder)
    }

    /// The only reader of the first output, if both are known operators in one graph.
    pub fn follower(self) -> Option<Self> {
        let user = self.output(0)?.sole_user()?;
        (user.node().graph() == self.node().graph() && self.operator().and(user.operator()).is_some()).then_some(user)
    }

    /// What `test` gives for the two inputs of a binary node, tried in both orders.
    pub fn either_order<T>(self, mut test: impl FnMut(ValueRef<'a>, ValueRef<'a>) -> Option<T>) -> Option<T> {
        let [a, b] = self.operands()?;
        test(a, b).or_else(|| test(b, a))
    }

    /// Ends a rule that matched but must not fire, and logs the reason at trace level.
    pub fn decline<T>(self, reason: &str) -> Option<T> {
        tracing::trace!("declined at {self}: {reason}");
        None
    }

    /// Goes on if `holds`, and [declines](NodeRef::decline) if not.
    pub fn require(self, holds: bool, otherwise: &str) -> Option<()> {
        if holds { Some(()) } else { self.decline(otherwise) }
    }
}

impl std::ops::Deref for NodeRef<'_> {
    type Target = Attributes;

    fn deref(&self) -> &Attributes {
        self.node().attributes()
    }
}

impl std::fmt::Display for NodeRef<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.view.module.describe_node(self.id))
    }
}

impl PartialEq for NodeRef<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// A value with what is known of it.
#[derive(Clone, Copy)]
pub struct ValueRef<'a> {
    view: View<'a>,
    id: ValueId,
}

impl<'a> ValueRef<'a> {
    /// The value's id.
    pub fn id(self) -> ValueId {
        self.id
    }

    /// The module, facts and operators around the value.
    pub fn view(self) -> View<'a> {
        self.view
    }

    /// All that inference knows of the value.
    pub fn fact(self) -> &'a Fact {
        &self.view.facts[self.id]
    }

    /// The element type.
    pub fn elem(self) -> Option<ElemType> {
        self.fact().elem()
    }

    /// The dims.
    pub fn shape(self) -> Option<&'a [Dim]> {
        self.fact().shape()
    }

    /// The number of axes.
    pub fn rank(self) -> Option<usize> {
        self.fact().rank()
    }

    /// Whether both provably have one shape.
    pub fn same_shape(self, other: Self) -> bool {
        self.shape().is_some() && self.shape() == other.shape()
    }

    /// The tensor that the value always is.
    pub fn constant(self) -> Option<&'a Tensor> {
        self.fact().constant()
    }

    /// The tensor, if the value is an initializer or a Constant node, and not still to be folded.
    #[doc(hidden)]
    pub fn stored(self) -> Option<&'a Tensor> {
        self.view.module[self.id].constant().filter(|tensor| tensor.may_be_read())
    }

    /// The one number that a constant repeats. Its shape may still broadcast.
    pub fn uniform(self) -> Option<f64> {
        self.constant()?.uniform()?.values::<f64>().ok()?.first().copied()
    }

    /// The node that computes the value, if it [may be rewritten](NodeRef::is_rewritable).
    pub fn producer(self) -> Option<NodeRef<'a>> {
        Some(self.view.node(self.view.module[self.id].producer()?)).filter(|node| node.is_rewritable())
    }

    /// The node whose first output the value is, if it is this known operator.
    pub fn made_by(self, kind: &str) -> Option<NodeRef<'a>> {
        self.producer().filter(|node| node.kind() == kind && node.output(0) == Some(self) && node.operator().is_some())
    }

    /// The number of uses, with graph outputs and captures.
    pub fn use_count(self) -> usize {
        self.view.module[self.id].uses().len()
    }

    /// The nodes that read the value, once for each use. They may be in bodies.
    pub fn users(self) -> impl Iterator<Item = NodeRef<'a>> {
        let uses = self.view.module[self.id].uses().iter();
        uses.filter_map(move |site| if let Use::Node(node, _) = *site { Some(self.view.node(node)) } else { None })
    }

    /// The node that makes the value's only use.
    pub fn sole_user(self) -> Option<NodeRef<'a>> {
        (self.use_count() == 1).then(|| self.users().next())?.filter(|node| node.is_rewritable())
    }

    /// Whether anything but this node and its bodies reads the value.
    #[doc(hidden)]
    pub fn is_shared_beyond(self, node: NodeRef) -> bool {
        let module = self.view.module;
        module[self.id].uses().iter().any(|&site| module.user_in(node.node().graph(), site) != Some(node.id))
    }

    /// Whether the value is an output of a graph.
    pub fn is_output(self) -> bool {
        self.view.module[self.id].uses().iter().any(|site| matches!(site, Use::Output(..)))
    }
}

impl PartialEq for ValueRef<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl From<ValueRef<'_>> for ValueId {
    fn from(value: ValueRef<'_>) -> Self {
        value.id
    }
}
