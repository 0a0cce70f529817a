//! When each activation is alive, and how many bytes are in use at each node.

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_ir::{GraphId, Module, NodeId, ValueId};

use crate::cost::{Amount, Meter, RunningTotal, bytes_of};

/// A tensor that needs memory while the model runs. Steps are positions in the list of nodes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Activation {
    pub value: ValueId,
    pub bytes: Amount,
    /// The step that writes it; 0 for an input.
    pub first: usize,
    /// The last step that reads it, itself or in a body; the last step of all for an output.
    pub last: usize,
}

/// The memory that a list of nodes needs when it runs in order. Weights are no part of it.
///
/// A node uses the bytes of all activations that are alive just before or just after it, and the peak of its body or
/// function. No node works in place.
#[derive(Clone, Debug)]
pub struct Liveness {
    nodes: Vec<NodeId>,
    activations: Vec<Activation>,
    workspaces: Vec<(usize, Amount)>,
    used: Vec<Amount>,
    peak: Amount,
}

impl Liveness {
    /// The liveness of a graph in its present order. Each input is alive from the start, also one that nothing reads.
    pub fn of_graph(meter: &mut Meter, graph: GraphId) -> Self {
        Self::of_order(meter, graph, meter.module().nodes(graph).collect())
    }

    /// The liveness of some nodes of one graph, as if they were a model of their own: what they read from elsewhere
    /// is an input, and what is read elsewhere is an output. Its time does not depend on the rest of the graph.
    pub fn of_nodes(meter: &mut Meter, nodes: &[NodeId]) -> Self {
        let module = meter.module();
        let members: FxHashSet<_> = nodes.iter().copied().collect();
        let is_member = |node: Option<NodeId>| node.is_some_and(|node| members.contains(&node));
        let operands = nodes.iter().flat_map(|&node| module.operands(node));
        let inputs = operands.filter(|&value| meter.stored(value).is_none() && !is_member(module[value].producer()));
        let outputs = nodes.iter().flat_map(|&node| {
            let is_inside = move |&site: &_| is_member(module.user_in(module[node].graph(), site));
            results(module, node).filter(move |&value| !module[value].uses().iter().all(is_inside))
        });
        Self::measure(meter, nodes.to_vec(), inputs.collect(), outputs.collect(), &FxHashSet::default())
    }

    /// The liveness that a graph would have with its nodes in this order.
    pub(super) fn of_order(meter: &mut Meter, graph: GraphId, order: Vec<NodeId>) -> Self {
        let module = meter.module();
        let inputs = module[graph].inputs().iter().filter(|input| input.default.is_none()).map(|input| input.value);
        let outputs = module[graph].outputs().iter().map(|output| output.value());
        let (inputs, outputs): (Vec<_>, Vec<_>) = (inputs.collect(), outputs.collect());
        // The inputs and outputs of a branch or function are those of its node, which counts them. A loop has its own.
        let is_shared = match module[graph].owner() {
            surgec_ir::Owner::Model => false,
            surgec_ir::Owner::Node(owner) => module[owner].kind() == "If",
            surgec_ir::Owner::Function => true,
        };
        let counted_outside = inputs.iter().chain(&outputs).copied().filter(|_| is_shared).collect();
        Self::measure(meter, order, inputs, outputs, &counted_outside)
    }

    fn measure(
        meter: &mut Meter,
        nodes: Vec<NodeId>,
        inputs: Vec<ValueId>,
        outputs: Vec<ValueId>,
        counted_outside: &FxHashSet<ValueId>,
    ) -> Self {
        let (module, view) = (meter.module(), meter.view());
        let defined = nodes.iter().enumerate().flat_map(|(step, &node)| results(module, node).map(move |v| (v, step)));
        let mut index_of = FxHashMap::with_capacity_and_hasher(nodes.len() + inputs.len(), Default::default());
        let mut activations = Vec::with_capacity(nodes.len() + inputs.len());
        for (value, step) in inputs.into_iter().map(|input| (input, 0)).chain(defined) {
            if !counted_outside.contains(&value) && !index_of.contains_key(&value) && !meter.is_dequantized(value) {
                index_of.insert(value, activations.len() as u32);
                activations.push(Activation { value, bytes: bytes_of(view.value(value)), first: step, last: step });
            }
        }
        let read = nodes.iter().enumerate().flat_map(|(step, &node)| module.operands(node).map(move |v| (v, step)));
        for (value, step) in read.chain(outputs.into_iter().map(|output| (output, nodes.len().saturating_sub(1)))) {
            if let Some(&index) = index_of.get(&value) {
                activations[index as usize].last = step;
            }
        }
        let workspaces = nodes.iter().enumerate().map(|(step, &node)| (step, workspace(meter, node)));
        let workspaces: Vec<_> = workspaces.filter(|(_, bytes)| *bytes != Amount::ZERO).collect();
        let mut used = running_totals(&activations, nodes.len().max(1));
        for (step, bytes) in workspaces.iter() {
            used[*step] += bytes;
        }
        let peak = used.iter().fold(Amount::ZERO, Amount::max);
        used.truncate(nodes.len());
        Self { nodes, activations, workspaces, used, peak }
    }

    /// The node of each step.
    pub fn nodes(&self) -> &[NodeId] {
        &self.nodes
    }

    /// The inputs, then the nodes' outputs in order.
    pub fn activations(&self) -> &[Activation] {
        &self.activations
    }

    /// The steps whose bodies or functions need memory of their own, each with the peak of that.
    pub fn workspaces(&self) -> &[(usize, Amount)] {
        &self.workspaces
    }

    /// The bytes in use at each step.
    pub fn used(&self) -> &[Amount] {
        &self.used
    }

    /// The most bytes in use at any step.
    pub fn peak(&self) -> &Amount {
        &self.peak
    }

    /// The first step that reaches the peak; with dynamic dims, at their [ordinary](Amount::typical) size.
    pub fn peak_step(&self) -> Option<usize> {
        let is_known = self.used.iter().all(|used| used.cause().is_none());
        (0..self.used.len()).rev().filter(|_| is_known).max_by_key(|&step| self.used[step].typical())
    }
}

fn results(module: &Module, node: NodeId) -> impl Iterator<Item = ValueId> + '_ {
    module[node].outputs().iter().flatten().copied()
}

/// The memory that a node's bodies or function need beyond what is alive around the node.
fn workspace(meter: &mut Meter, node: NodeId) -> Amount {
    let peak_of_run = |meter: &mut Meter, body| {
        let peak = Liveness::of_graph(meter, body).peak;
        meter.leaving(body, peak)
    };
    if let Some(Ok(peak) | Err(peak)) = meter.in_call(node, peak_of_run) {
        return peak;
    }
    let runs_once = meter.module()[node].kind() == "If";
    meter.live_bodies(node).into_iter().fold(Amount::ZERO, |most, body| {
        most.max(&if runs_once { Liveness::of_graph(meter, body).peak } else { peak_of_run(meter, body) })
    })
}

/// The bytes alive at each step, given activations in the order of their first steps.
fn running_totals(activations: &[Activation], steps: usize) -> Vec<Amount> {
    let mut dying: Vec<usize> = (0..activations.len()).collect();
    dying.sort_by_key(|&index| activations[index].last);
    let mut born = activations.iter().enumerate().peekable();
    let mut dying = dying.into_iter().peekable();
    let mut running = RunningTotal::default();
    let totals = (0..steps).map(|step| {
        while let Some((index, activation)) = born.next_if(|(_, activation)| activation.first == step) {
            running.insert(index, &activation.bytes);
        }
        let total = running.total();
        while let Some(index) = dying.next_if(|&index| activations[index].last == step) {
            running.remove(index, &activations[index].bytes);
        }
        total
    });
    totals.collect()
}
