use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::{NodeRef, QuantizationRules, ValueRef, View};
use surgec_ir::{ElemType, Module};
use surgec_quantizer::{Levels, Matrix};

use super::layer::{Layer, is_product};
use super::placement::Placement;
use super::plan::Plan;
use super::statistics::Statistics;
use super::write::Writer;
use crate::framework::{Context, Effect, Pass, PipelineError, Rule};
use crate::matching::only_copies;
use crate::quantization::calibration::Calibration;
use crate::quantization::edit::{may_fire, require_opset};
use crate::quantization::report::{Reason, Treatment};
use crate::quantization::requests::{Requests, Verdict};
use crate::quantization::selection::{Built, Candidate, Selection};
use crate::quantization::storage::Spool;
use crate::quantization::tables::{RoundedTable, Table};
use crate::quantization::values::is_far_from_overflow;

const RULE: &str = "quantize-layer";
const NO_SAMPLES: &str = "quantizing activations needs samples of real inputs: give --calibrate a folder of .npz files \
                          or of images. `-p weights-int4` needs none";
/// Weights are read many times, so they stay in memory until they have this many bytes.
const LOADED_BYTES: u64 = 512 << 20;

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum OperandType {
    #[default]
    Int8,
    Fp8,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Quantize {
    /// The type of both operands.
    to: OperandType,
    /// The error of the outputs to allow, as the root of noise over signal. The worst layers stay in float to meet it.
    max_error: Option<f64>,
    /// Operators that stay in float.
    keep_operators: Vec<String>,
    /// Nodes that stay in float, by their own name or that of an output. `*` stands for any text.
    keep_nodes: Vec<String>,
    /// Operators that are quantized wherever they can be, whatever the target prefers and `max_error` asks.
    force_operators: Vec<String>,
    /// Nodes that are quantized if they can be, whatever the target prefers and `max_error` asks.
    force_nodes: Vec<String>,
}

/// The types and levels that a run quantizes to.
#[derive(Clone, Copy)]
pub(super) struct Formats {
    pub(super) activation_elem: ElemType,
    pub(super) activation_levels: Levels,
    pub(super) weight_elem: ElemType,
    pub(super) weight_levels: Levels,
}

impl Formats {
    fn new(to: OperandType, rules: &QuantizationRules) -> Self {
        if to == OperandType::Fp8 {
            let (elem, levels) = (ElemType::F8E4M3Fn, Levels::Float8);
            return Self { activation_elem: elem, activation_levels: levels, weight_elem: elem, weight_levels: levels };
        }
        let (activation_elem, activation_levels) = match rules.asymmetric {
            true => (ElemType::U8, Levels::Unsigned { high: u8::MAX.into() }),
            false => (ElemType::I8, Levels::Signed { low: i8::MIN.into(), high: i8::MAX.into() }),
        };
        let limit = f32::from(rules.weight_limit);
        let weight_levels = Levels::Signed { low: -limit, high: limit };
        Self { activation_elem, activation_levels, weight_elem: ElemType::I8, weight_levels }
    }
}

/// What a candidate is.
enum Subject {
    /// An index into the layers.
    Layer(usize),
    Table(Table, RoundedTable),
    Kept,
}

/// The candidates of a model.
#[derive(Default)]
struct Found {
    candidates: Vec<Candidate>,
    subjects: Vec<Subject>,
    layers: Vec<Layer>,
}

impl Pass for Quantize {
    const NAME: &'static str = "quantize";
    const DESCRIPTION: &'static str = "Quantizes both operands of convolutions and matrix products to INT8 or FP8";

    fn effect(&self) -> Effect {
        Effect::Lossy
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        vec![Rule::direct(RULE, "a layer reads its operands through DequantizeLinear").rounding()]
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        let requests = self.requests().checked(cx, Self::NAME)?;
        let rules = cx.settings().target.as_ref().map(|target| target.quantization().clone()).unwrap_or_default();
        let formats = Formats::new(self.to, &rules);
        let (format, opset) = if self.to == OperandType::Fp8 { ("fp8", 19) } else { ("int8", 13) };
        if !rules.multiplies(formats.weight_elem) {
            bail!(PipelineError(format!("the target has no products in {format}")));
        }
        if !may_fire(cx, RULE) {
            return Ok(());
        }
        let calibration = Calibration::of(cx);
        ensure!(calibration.has_samples(), PipelineError(NO_SAMPLES.into()));
        if !cx.module().walk_only(|op| is_product(op.kind())).is_empty() {
            require_opset(cx, opset)?;
        }

        let (facts, protected) = (cx.fresh_facts(), cx.protected());
        let source = with_loaded_weights(cx.module())?;
        let view = View::new(&source, &facts, cx.operators()).protecting(&protected);
        let Found { mut candidates, subjects, layers } = find(view, &rules, &requests)?;
        let placement = Placement::of(view, &layers, &rules);
        let statistics = Statistics::gather(view, &layers, &placement, &calibration)?;
        for (candidate, subject) in candidates.iter_mut().zip(&subjects) {
            if let &Subject::Layer(layer) = subject
                && let Some(reason) = placement.needs[layer].iter().find_map(|need| statistics.obstacle(need.site))
            {
                candidate.verdict = Verdict::Keep(reason);
            }
        }

        let build = |chosen: &[bool]| {
            let chosen = || subjects.iter().enumerate().filter(|&(index, _)| chosen[index]);
            let layer_of =
                |(_, subject): (usize, &Subject)| if let Subject::Layer(layer) = *subject { Some(layer) } else { None };
            let chosen_layers: Vec<usize> = chosen().filter_map(layer_of).collect();
            calibration.show("choosing ranges".into());
            let plan = Plan::new(view, &layers, &chosen_layers, &placement, &statistics, formats)?;
            let mut writer = Writer::new(&source, &plan, formats, rules.integer_biases);
            writer.write_activations()?;
            let mut treatments = vec![Treatment::default(); subjects.len()];
            for (index, subject) in chosen() {
                calibration.show(format!("rounding layer {} of {}", index + 1, subjects.len()));
                treatments[index] = match subject {
                    &Subject::Layer(layer) => writer.write_layer(layer, &layers[layer], &placement, &statistics)?,
                    Subject::Table(table, rounded) => table.write(rounded, &mut writer.module)?,
                    Subject::Kept => continue,
                };
            }
            Ok(Built { module: writer.module, treatments })
        };
        let (judge, counts) = (&statistics.judge, statistics.counts);
        Selection { rule: RULE, format, candidates, build: &build, judge, counts, max_error: self.max_error }
            .conclude(cx)
    }
}

impl Quantize {
    fn requests(&self) -> Requests<'_> {
        Requests {
            keep_operators: self.keep_operators.clone(),
            keep_nodes: &self.keep_nodes,
            force_operators: self.force_operators.clone(),
            force_nodes: &self.force_nodes,
            max_error: self.max_error,
        }
    }
}

fn with_loaded_weights(module: &Module) -> Result<Module> {
    let mut loaded = module.clone();
    let mut bytes = 0;
    for product in module.walk_only(|op| is_product(op.kind())) {
        let Some(weight) = module[product].input(1) else { continue };
        let Some(tensor) = loaded[weight].constant().filter(|tensor| tensor.is_deferred()) else { continue };
        bytes = tensor.byte_len().saturating_add(bytes);
        if bytes <= LOADED_BYTES {
            let array = tensor.load()?;
            loaded.set_constant(weight, array)?;
        }
    }
    Ok(loaded)
}

fn find(view: View, rules: &QuantizationRules, requests: &Requests) -> Result<Found> {
    let mut found = Found::default();
    let mut spool = Spool::default();
    for node in view.module().walk(view.module().main()).into_iter().map(|node| view.node(node)) {
        let verdict = requests.verdict(node);
        let subject = if is_product(node.kind()) {
            match verdict.reason() {
                Some(reason) => Err(reason),
                None => layer_of(node, verdict, rules)?.map(|layer| {
                    found.layers.push(layer);
                    Subject::Layer(found.layers.len() - 1)
                }),
            }
        } else if let Some(table) = Table::read_by(node, takes_as_weight).filter(|_| rules.integer_tables) {
            match table.lookups.iter().find_map(|&lookup| requests.verdict(view.node(lookup)).reason()) {
                Some(reason) => Err(reason),
                None => table.round(&mut spool)?.map(|rounded| Subject::Table(table, rounded)).ok_or(Reason::NotFinite),
            }
        } else {
            continue;
        };
        let verdict = subject.as_ref().map_or_else(|&reason| Verdict::Keep(reason), |_| verdict);
        found.candidates.push(Candidate { node: node.id(), verdict });
        found.subjects.push(subject.unwrap_or(Subject::Kept));
    }
    Ok(found)
}

/// A table may be the weight of the last layer too. That has levels of its own, and then nothing reads the floats.
fn takes_as_weight(reader: NodeRef) -> bool {
    let feeds_products = |turned: ValueRef| !turned.is_output() && turned.users().all(|user| is_product(user.kind()));
    is_product(reader.kind()) || (reader.kind() == "Transpose" && reader.output(0).is_some_and(feeds_products))
}

fn layer_of(node: NodeRef, verdict: Verdict, rules: &QuantizationRules) -> Result<Result<Layer, Reason>> {
    let layer = match Layer::of(node) {
        Ok(layer) => layer,
        Err(reason) => return Ok(Err(reason)),
    };
    let has_kernel = rules.operators.iter().any(|kind| kind == node.kind());
    let is_preferred = has_kernel && (rules.probabilities || layer.weighted.is_some() || !reads_probabilities(node));
    if !is_preferred && verdict != Verdict::Force {
        return Ok(Err(Reason::Target));
    }
    if let Some(weighted) = &layer.weighted {
        let peaks = [Matrix::peak_of(&weighted.tensor.load()?.values()?), Matrix::peak_of(&weighted.bias.values)];
        if !is_far_from_overflow(Matrix::peak_of(&peaks), ElemType::F32) {
            return Ok(Err(Reason::NotFinite));
        }
    }
    Ok(Ok(layer))
}

fn reads_probabilities(product: NodeRef) -> bool {
    let feeder = |node: NodeRef<'_>| Some(node.input(0)?.producer()?.id());
    let mut source = feeder(product);
    while let Some(node) = source.map(|node| product.view().node(node)).filter(|&node| only_copies(node)) {
        source = feeder(node);
    }
    source.is_some_and(|node| product.view().node(node).kind() == "Softmax")
}
