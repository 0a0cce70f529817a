//! The tables of nodes, operators and shared weights.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};
use surgec_analysis::{Amount, Meter, View, Weight, bytes_of};
use surgec_ir::{Dim, NodeId, OpName, SideTable, ValueId};

use super::costs::{Costs, share};
use crate::profiling::naming::{Label, Speller};

/// One node of the main graph. A share is a fraction of the total, and is missing where either is no number.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NodeRow {
    /// The node's position in the graph.
    pub step: usize,
    pub name: Label,
    #[serde(rename = "operator", serialize_with = "kind")]
    pub op: OpName,
    /// The shapes of its inputs, such as `[batch, 3, 224, 224] [64, 3, 7, 7]`. One of unknown rank is `?`.
    #[serde(serialize_with = "shared")]
    pub input_shapes: Rc<str>,
    #[serde(serialize_with = "shared")]
    pub output_shapes: Rc<str>,
    #[serde(flatten)]
    pub costs: Costs,
    pub macs_share: Option<f64>,
    pub flops_share: Option<f64>,
    pub parameters_share: Option<f64>,
    pub memory_share: Option<f64>,
    /// Its FLOPs with dynamic dims at an ordinary size, to rank nodes by.
    #[serde(skip)]
    pub typical_flops: i64,
}

/// All nodes of one operator. If the arithmetic of one of them is unknown, so is theirs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OperatorRow {
    #[serde(rename = "operator", serialize_with = "kind")]
    pub op: OpName,
    pub nodes: usize,
    #[serde(flatten)]
    pub costs: Costs,
    pub flops_share: Option<f64>,
}

/// A weight that several nodes read. It counts for the first.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SharedWeight {
    pub name: Label,
    pub parameters: u64,
    pub bytes: u64,
    pub users: Vec<Label>,
}

/// Which nodes the totals of arithmetic include.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    pub nodes: usize,
    pub counted: usize,
    /// The fraction of the nodes that is counted.
    pub share: f64,
    pub uncounted: Vec<Uncounted>,
}

/// The nodes of one operator whose arithmetic is unknown.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Uncounted {
    #[serde(rename = "operator", serialize_with = "kind")]
    pub op: OpName,
    pub nodes: usize,
    /// Why that of the first is unknown.
    pub cause: String,
}

fn kind<S: Serializer>(op: &OpName, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(op.kind())
}

fn shared<S: Serializer>(text: &Rc<str>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(text)
}

/// The costs of the main graph's nodes, as amounts.
pub(super) struct Measured<'a> {
    pub(super) view: View<'a>,
    nodes: Vec<NodeId>,
    pub(super) step_of: SideTable<NodeId, usize>,
    pub(super) costs: Vec<Costs<Amount>>,
    pub(super) totals: Costs<Amount>,
    weights: Vec<Weight>,
}

impl<'a> Measured<'a> {
    pub(super) fn of(view: View<'a>, meter: &mut Meter) -> Self {
        let nodes: Vec<NodeId> = view.module().nodes(view.module().main()).collect();
        let (mut step_of, weights) = (SideTable::default(), meter.weights(&nodes));
        nodes.iter().enumerate().for_each(|(step, &node)| step_of[node] = step);
        let measure = |&node: &NodeId| {
            let work = meter.work(node);
            let activations = view.node(node).outputs().filter(|output| !meter.is_dequantized(output.id()));
            let memory_bytes = activations.map(bytes_of).sum();
            let moved_bytes = meter.traffic(&[node]).external;
            Costs { macs: work.macs, flops: work.flops, parameters: 0, memory_bytes, moved_bytes }
        };
        let (mut costs, mut totals) = (nodes.iter().map(measure).collect::<Vec<_>>(), Costs::default());
        for weight in &weights {
            let first: &mut Costs<Amount> = &mut costs[step_of[weight.users[0]]];
            first.parameters = first.parameters.saturating_add(weight.elements);
            first.memory_bytes += &weight.bytes.into();
        }
        costs.iter().for_each(|node| totals.include(node));
        Self { view, nodes, step_of, costs, totals, weights }
    }

    fn each(&self) -> impl Iterator<Item = (&'a OpName, &Costs<Amount>)> {
        self.nodes.iter().map(|&node| self.view.module()[node].op()).zip(&self.costs)
    }

    pub(super) fn weight_bytes(&self) -> u64 {
        self.weights.iter().fold(0, |sum, weight| sum.saturating_add(weight.bytes))
    }

    pub(super) fn coverage(&self) -> Coverage {
        let mut uncounted: Vec<Uncounted> = Vec::new();
        let mut index_of = FxHashMap::default();
        for (op, cause) in self.each().filter_map(|(op, costs)| Some((op, costs.flops.cause().or(costs.macs.cause())?)))
        {
            let index = *index_of.entry(op).or_insert_with(|| {
                uncounted.push(Uncounted { op: op.clone(), nodes: 0, cause: cause.into() });
                uncounted.len() - 1
            });
            uncounted[index].nodes += 1;
        }
        let nodes = self.nodes.len();
        let counted = nodes - uncounted.iter().map(|operator| operator.nodes).sum::<usize>();
        Coverage { nodes, counted, share: if nodes == 0 { 1.0 } else { counted as f64 / nodes as f64 }, uncounted }
    }

    pub(super) fn operator_rows(&self, speller: &mut Speller) -> Vec<OperatorRow> {
        let mut operators: BTreeMap<&OpName, (usize, Costs<Amount>)> = BTreeMap::new();
        for (op, costs) in self.each() {
            let (count, sum) = operators.entry(op).or_default();
            *count += 1;
            sum.include(costs);
            if costs.flops.cause().is_some() {
                sum.macs += &costs.macs;
                sum.flops += &costs.flops;
            }
        }
        let mut operators: Vec<_> = operators.into_iter().collect();
        operators.sort_by_cached_key(|(_, (count, sum))| Reverse((sum.flops.typical(), *count)));
        let row = |(op, (nodes, sum)): (&OpName, (usize, Costs<Amount>))| {
            let flops_share = share(sum.flops.as_number(), self.totals.flops.as_number());
            OperatorRow { op: op.clone(), nodes, costs: sum.figures(speller), flops_share }
        };
        operators.into_iter().map(row).collect()
    }

    pub(super) fn node_rows(&self, hidden: &[String], speller: &mut Speller) -> Vec<NodeRow> {
        let (module, totals, mut shapes) = (self.view.module(), &self.totals, Shapes::default());
        let of = |part: &Amount, whole: &Amount| share(part.as_number(), whole.as_number());
        let nodes = self.nodes.iter().zip(&self.costs).enumerate();
        let shown = nodes.filter(|&(_, (&node, _))| !hidden.iter().any(|kind| kind == module[node].kind()));
        let rows = shown.map(|(step, (&node, costs))| NodeRow {
            step,
            name: Label::of_node(module, node),
            op: module[node].op().clone(),
            input_shapes: shapes.spell(self.view, module[node].inputs(), speller),
            output_shapes: shapes.spell(self.view, module[node].outputs(), speller),
            costs: costs.figures(speller),
            macs_share: of(&costs.macs, &totals.macs),
            flops_share: of(&costs.flops, &totals.flops),
            parameters_share: share(Some(costs.parameters), Some(totals.parameters)),
            memory_share: of(&costs.memory_bytes, &totals.memory_bytes),
            typical_flops: costs.flops.typical(),
        });
        rows.collect()
    }

    /// The largest first.
    pub(super) fn shared_weights(&self) -> Vec<SharedWeight> {
        let module = self.view.module();
        let shared = self.weights.iter().filter(|weight| weight.users.len() > 1).map(|weight| SharedWeight {
            name: module[weight.value].name().into(),
            parameters: weight.elements,
            bytes: weight.bytes,
            users: weight.users.iter().map(|&user| Label::of_node(module, user)).collect(),
        });
        let mut shared: Vec<_> = shared.collect();
        shared.sort_by_key(|weight| Reverse(weight.bytes));
        shared
    }
}

/// Each distinct list of shapes is spelled once.
#[derive(Default)]
struct Shapes<'a>(FxHashMap<Vec<Option<&'a [Dim]>>, Rc<str>>);

impl<'a> Shapes<'a> {
    fn spell(&mut self, view: View<'a>, values: &[Option<ValueId>], speller: &Speller) -> Rc<str> {
        let spell = |shape: &Option<&[Dim]>| match shape {
            Some(dims) => {
                format!("[{}]", dims.iter().map(|&dim| speller.names.formula(dim)).collect::<Vec<_>>().join(", "))
            }
            None => "?".into(),
        };
        let shapes = values.iter().flatten().map(|&value| view.value(value).shape()).collect();
        let text = |shapes: &Vec<_>| shapes.iter().map(spell).collect::<Vec<_>>().join(" ").into();
        self.0.entry(shapes).or_insert_with_key(text).clone()
    }
}
