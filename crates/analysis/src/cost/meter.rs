//! Looks into bodies and calls on behalf of the cost and memory analyses.

use rustc_hash::FxHashMap;
use surgec_ir::{Attributes, GraphId, Module, NodeId, Tensor, ValueId, limits};

use super::Amount;
use crate::fact::Fact;
use crate::infer::Facts;
use crate::operator::Traits;
use crate::view::{ValueRef, View};

/// Nodes of called functions that may be visited, beyond those of the module. Nested calls can be exponentially many.
const SPARE_VISITS: usize = 1 << 21;
const VISITS_PER_NODE: usize = 32;
/// How many nodes may lie between a stored weight and its dequantized form.
const MOST_WEIGHT_STEPS: usize = 6;

/// Measures the arithmetic ([`Meter::work`]), weights and memory ([`Liveness`](crate::Liveness)) of nodes, with their bodies
/// and the functions that they call. Use one for all questions about a module.
pub struct Meter<'a> {
    view: View<'a>,
    defaults: FxHashMap<ValueId, &'a Tensor>,
    /// A function has other facts in each call, so they are inferred anew in a copy.
    call_facts: Option<Facts>,
    /// The attributes of each call that is being measured.
    calls: Vec<Attributes>,
    visits_left: usize,
}

impl<'a> Meter<'a> {
    /// A meter for a module with its facts.
    pub fn new(view: View<'a>) -> Self {
        let module = view.module();
        let inputs = module[module.main()].inputs().iter();
        let defaults = inputs.filter_map(|input| Some((input.value, input.default.as_ref()?))).collect();
        let visits_left = SPARE_VISITS + VISITS_PER_NODE * module.node_count();
        Self { view, defaults, call_facts: None, calls: Vec::new(), visits_left }
    }

    /// The tensor of a weight: a constant, or an input's default. Any other value is an activation.
    pub fn stored(&self, value: ValueId) -> Option<&'a Tensor> {
        self.module()[value].constant().or_else(|| self.defaults.get(&value).copied())
    }

    /// Whether the value is a weight that is only quantized or dequantized, and perhaps rearranged then. Runtimes do
    /// that when they load the model, or within the kernel that reads it.
    pub fn is_dequantized(&self, value: ValueId) -> bool {
        let view = self.view();
        let mut is_quantized = false;
        let mut current = value;
        for _ in 0..MOST_WEIGHT_STEPS {
            let Some(node) = self.module()[current].producer().map(|node| view.node(node)) else { break };
            let is_moved = node.is(Traits::RESHAPES) || matches!(node.kind(), "Transpose" | "Cast");
            let is_fixed = |input: ValueRef| self.stored(input.id()).is_some() || input.constant().is_some();
            let Some(input) = node.input(0).filter(|_| is_moved || node.is(Traits::QUANTIZATION)) else { break };
            if !node.inputs().skip(1).all(is_fixed) {
                break;
            }
            is_quantized |= !is_moved;
            current = input.id();
        }
        is_quantized && self.stored(current).is_some()
    }

    pub(crate) fn module(&self) -> &'a Module {
        self.view.module()
    }

    /// The module with the facts of the call that is being measured.
    pub(crate) fn view(&self) -> View<'_> {
        let facts = self.call_facts.as_ref().filter(|_| !self.calls.is_empty());
        View::new(self.view.module(), facts.unwrap_or(self.view.facts()), self.view.operators())
    }

    /// A node's attributes with references to those of the call resolved, if it is in a function.
    pub(crate) fn bound_attributes(&self, node: NodeId) -> Option<Attributes> {
        self.calls.last().map(|arguments| self.module()[node].bound(arguments))
    }

    /// The bodies of a node that can run: of an If with a known condition, only one.
    pub(crate) fn live_bodies(&self, id: NodeId) -> Vec<GraphId> {
        let node = self.view().node(id);
        let condition = node.input(0).filter(|_| node.kind() == "If").and_then(|condition| condition.fact().ints());
        let taken = match condition.as_deref() {
            Some([0]) => node.body("else_branch"),
            Some([_]) => node.body("then_branch"),
            _ => None,
        };
        taken.map_or_else(|| node.bodies().collect(), |body| vec![body])
    }

    /// Measures the body of the function that a node calls, with the facts of that call. `None` if it calls none.
    pub(crate) fn in_call<T>(
        &mut self,
        node: NodeId,
        measure: impl FnOnce(&mut Self, GraphId) -> T,
    ) -> Option<Result<T, Amount>> {
        let module = self.module();
        let facts = self.view().facts();
        let function = module.function(module[node].op())?;
        let arguments = function.arguments(self.bound_attributes(node).as_ref().unwrap_or(&module[node]));
        let fact = |input: &Option<_>| input.map_or_else(Fact::default, |input| facts[input].clone());
        let inputs: Vec<Fact> = module[node].inputs().iter().map(fact).collect();
        if self.visits_left > 0 && self.calls.len() < limits::NESTING {
            let facts = self.call_facts.get_or_insert_with(|| self.view.facts().clone());
            let tables = (module, self.view.operators());
            self.visits_left = facts.enter_call(tables, function.graph, arguments.clone(), &inputs, self.visits_left);
        }
        if self.visits_left == 0 || self.calls.len() >= limits::NESTING {
            return Some(Err(Amount::unknown("the calls of local functions are too many or nest too deeply")));
        }
        self.calls.push(arguments);
        let measured = measure(self, function.graph);
        self.calls.pop();
        Some(Ok(measured))
    }

    /// An amount of one run of a body, seen from outside, where a symbol of the body has no one value.
    pub(crate) fn leaving(&self, body: GraphId, amount: Amount) -> Amount {
        let module = self.module();
        let is_inner = |&value: &_| module.graph_of(value).is_some_and(|graph| module.is_within(graph, body));
        let inner = amount.symbols().filter_map(|symbol| symbol.source()).find(is_inner);
        inner.map_or(amount, |value| {
            Amount::unknown(format!("the size of {} may differ in each run of its body", module.describe_value(value)))
        })
    }
}
