//! The arithmetic of a node, with that of its bodies and of the function that it calls.

use surgec_ir::{Dim, GraphId, NodeId};

use super::{Amount, Meter};
use crate::fact::Container;
use crate::operator::{Call, normal_axis};
use crate::view::NodeRef;

/// Arithmetic, as [`Cost`](crate::Cost) counts it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Work {
    pub macs: Amount,
    pub flops: Amount,
}

impl Work {
    /// Why the arithmetic is unknown, if it is.
    pub fn cause(&self) -> Option<&str> {
        self.macs.cause().or(self.flops.cause())
    }

    fn unknown(cause: Amount) -> Self {
        Self { macs: cause.clone(), flops: cause }
    }

    fn map(self, map: impl Fn(Amount) -> Amount) -> Self {
        Self { macs: map(self.macs), flops: map(self.flops) }
    }
}

impl std::iter::Sum for Work {
    fn sum<I: Iterator<Item = Self>>(works: I) -> Self {
        works.fold(Self::default(), |a, b| Self { macs: a.macs + &b.macs, flops: a.flops + &b.flops })
    }
}

impl Meter<'_> {
    /// The arithmetic of a node. An If counts its costlier branch, and a loop its body once for each iteration.
    pub fn work(&mut self, node: NodeId) -> Work {
        if let Some(called) = self.in_call(node, Self::work_of_run) {
            return called.unwrap_or_else(Work::unknown);
        }
        let bodies = self.live_bodies(node);
        let node_ref = self.view().node(node);
        if bodies.is_empty() || node_ref.operator().is_none() {
            return self.own_work(node);
        }
        if node_ref.kind() == "If" {
            let branches = bodies.into_iter().map(|body| self.work_of_graph(body));
            return branches
                .fold(Work::default(), |a, b| Work { macs: a.macs.max(&b.macs), flops: a.flops.max(&b.flops) });
        }
        match iterations(node_ref, bodies[0]) {
            Some(count) => self.work_of_run(bodies[0]).map(|amount| amount.times(count)),
            None => Work::unknown(Amount::unknown("the number of iterations depends on the data")),
        }
    }

    fn work_of_graph(&mut self, graph: GraphId) -> Work {
        self.module().nodes(graph).map(|node| self.work(node)).sum()
    }

    fn work_of_run(&mut self, body: GraphId) -> Work {
        self.work_of_graph(body).map(|amount| self.leaving(body, amount))
    }

    fn own_work(&self, id: NodeId) -> Work {
        let node = self.view().node(id);
        let bound = self.bound_attributes(id);
        let cost = match &bound {
            Some(attributes) => node.operator().and_then(|row| row.cost_of(&Call { attributes, ..node.call() })),
            None => node.cost(),
        };
        let cause = match (cost, node.view().facts().fault(id)) {
            (_, Some(fault)) => format!("{node} cannot run: {fault}"),
            (Some(cost), None) => return Work { macs: cost.macs.into(), flops: cost.flops.into() },
            // Only in a function, where its value may be an attribute of the call, is a Constant a node.
            (None, None) if node.kind() == "Constant" => return Work::default(),
            (None, None) if node.operator().is_some_and(|row| row.has_cost()) => {
                format!("the shapes of {} are not known", node.node().op())
            }
            (None, None) => format!("{} has no cost rule", node.node().op()),
        };
        Work::unknown(Amount::unknown(cause))
    }
}

/// How often a loop runs its body, if that does not depend on the data.
fn iterations(node: NodeRef, body: GraphId) -> Option<Dim> {
    match node.kind() {
        "Loop" => {
            let &[limit] = node.input(0)?.fact().contents()? else { return None };
            let starts = node.input(1).is_none_or(|condition| condition.fact().ints() == Some(vec![1]));
            (starts && never_breaks(node, body)?).then(|| limit.max(Dim::ZERO))
        }
        "Scan" => {
            let scanned = usize::try_from(node.int("num_scan_inputs")?).ok()?;
            let shape = node.input(node.node().inputs().len().checked_sub(scanned)?)?.shape()?;
            if node.opset() < 9 {
                return Some(*shape.first()? * *shape.get(1)?).filter(|count| count.is_known());
            }
            let axis = node.ints("scan_input_axes").and_then(|axes| axes.first().copied()).unwrap_or(0);
            Some(shape[normal_axis(axis, shape.len()).ok()?])
        }
        "SequenceMap" => match node.input(0)?.fact().container()? {
            Container::Sequence { items: Some(items), .. } => Some(items.len().into()),
            _ => None,
        },
        _ => None,
    }
}

/// Whether a Loop's body always gives back "go on", or the condition that it was given.
fn never_breaks(node: NodeRef, body: GraphId) -> Option<bool> {
    let view = node.view();
    let graph = &node.view().module()[body];
    let given = graph.inputs().get(1)?.value;
    let condition = view.value(graph.outputs().first()?.value());
    let mut copies = std::iter::successors(Some(condition), |value| value.made_by("Identity")?.input(0));
    Some(copies.any(|value| value.id() == given || value.fact().ints() == Some(vec![1])))
}
