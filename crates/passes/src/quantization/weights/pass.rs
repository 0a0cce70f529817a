use anyhow::{Result, ensure};
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::{NodeRef, QuantizationRules, View};
use surgec_ir::ElemType;

use super::inputs::{Feeds, Runs, with_plain_weights};
use super::round::{Layout, RoundedWeight, Spools, round_weight};
use super::weight::{Weight, is_product, obstacle_of, source_of};
use super::write::write_weight;
use crate::framework::{Context, Effect, Pass, PipelineError, Rule};
use crate::quantization::calibration::Calibration;
use crate::quantization::edit::{may_fire, require_opset};
use crate::quantization::judge::Judge;
use crate::quantization::report::{Reason, Treatment};
use crate::quantization::requests::{Requests, Verdict};
use crate::quantization::selection::{Built, Candidate, Selection};
use crate::quantization::tables::{RoundedTable, Table};
use crate::weights::is_quantized;

const RULE: &str = "quantize-weight";
/// The sizes of blocks that runtimes have kernels for are the powers of two in this range.
const BLOCK_SIZES: std::ops::RangeInclusive<usize> = 16..=256;
/// Smaller blocks would gain nothing at 8 bits.
const BYTE_BLOCK_SIZE: usize = 128;
/// The first opset whose DequantizeLinear has blocks and 4 bits.
const BLOCK_OPSET: i64 = 21;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct QuantizeWeights {
    /// The bits of each weight: 4 or 8.
    bits: usize,
    /// How many weights share a scale: 16, 32, 64, 128 or 256. If left out, the target's usual size, or 128 at 8 bits.
    block_size: Option<usize>,
    /// How many of the calibration samples are used. Their activations are all in memory at once.
    samples: usize,
    /// The error of the outputs to allow, as the root of noise over signal. The worst layers stay in float to meet it.
    max_error: Option<f64>,
    /// Operators whose weights stay in float.
    keep_operators: Vec<String>,
    /// Nodes whose weights stay in float, by their own name or that of an output. `*` stands for any text.
    keep_nodes: Vec<String>,
    /// Operators whose weights are quantized wherever they can be, whatever `max_error` asks.
    force_operators: Vec<String>,
    /// Nodes whose weights are quantized if they can be, whatever `max_error` asks.
    force_nodes: Vec<String>,
}

impl Default for QuantizeWeights {
    fn default() -> Self {
        Self {
            bits: 4,
            block_size: None,
            samples: 128,
            max_error: None,
            keep_operators: Vec::new(),
            keep_nodes: Vec::new(),
            force_operators: Vec::new(),
            force_nodes: Vec::new(),
        }
    }
}

/// What a candidate is.
enum Subject {
    Weight(Weight, Layout),
    Table(Table),
    Kept,
}

/// What it has become.
enum Quantized<'a> {
    Weight(&'a Weight, RoundedWeight),
    Table(&'a Table, RoundedTable),
}

impl Pass for QuantizeWeights {
    const NAME: &'static str = "quantize-weights";
    const DESCRIPTION: &'static str = "Stores the weights of matrix products in 4 or 8 bits, by blocks";

    fn effect(&self) -> Effect {
        Effect::Lossy
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        vec![Rule::direct(RULE, "a weight becomes integers with a scale for each block").rounding()]
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        let requests = self.requests().checked(cx, Self::NAME)?;
        let rules = cx.settings().target.as_ref().map(|target| target.quantization().clone()).unwrap_or_default();
        let calibration = Calibration::of(cx);
        let usual = self.layout(&rules, calibration.has_samples())?;
        if !may_fire(cx, RULE) {
            return Ok(());
        }
        if !usual.is_packed && !cx.module().walk_only(|op| matches!(op.kind(), "MatMul" | "Gemm")).is_empty() {
            require_opset(cx, BLOCK_OPSET)?;
        }
        let (facts, protected) = (cx.fresh_facts(), cx.protected());
        let (source, operators) = (cx.module().clone(), cx.operators());
        let view = View::new(&source, &facts, operators).protecting(&protected);
        let (mut candidates, subjects): (Vec<_>, Vec<_>) = find(view, &rules, &requests, usual).into_iter().unzip();

        let mut feeds = Feeds::read(&source, operators, &calibration, self.samples)?;
        let weights =
            subjects.iter().filter_map(|own| if let Subject::Weight(weight, _) = own { Some(weight) } else { None });
        let plain = with_plain_weights(&source, weights.filter(|_| calibration.has_samples()))?;
        let mut runs = calibration.has_samples().then(|| Runs::new(&plain, operators, &feeds)).transpose()?;
        let mut spools = Spools::default();
        let mut outcomes = Vec::new();
        for (candidate, subject) in candidates.iter_mut().zip(&subjects) {
            calibration.show(format!("rounding weight {} of {}", outcomes.len() + 1, subjects.len()));
            let outcome = round_subject(subject, runs.as_mut(), &mut spools)?;
            if outcome.is_none() && candidate.verdict.reason().is_none() {
                candidate.verdict = Verdict::Keep(Reason::NotFinite);
            }
            outcomes.push(outcome);
        }
        feeds.counts.calibration_samples = runs.map_or(0, |runs| runs.fitted_count());
        let judge = Judge::of(&plain, operators, feeds.judged)?;

        let build = |chosen: &[bool]| {
            let mut module = source.clone();
            let mut treatments = vec![Treatment::default(); outcomes.len()];
            for (index, outcome) in outcomes.iter().enumerate().filter(|&(index, _)| chosen[index]) {
                treatments[index] = match outcome {
                    Some(Quantized::Weight(weight, rounded)) => {
                        write_weight(&mut module, weight, rounded).map(|()| rounded.treatment.clone())?
                    }
                    Some(Quantized::Table(table, rounded)) => table.write(rounded, &mut module)?,
                    None => continue,
                };
            }
            Ok(Built { module, treatments })
        };
        let format = if self.bits == 4 { "int4-weights" } else { "int8-weights" };
        let (judge, counts) = (&judge, feeds.counts);
        Selection { rule: RULE, format, candidates, build: &build, judge, counts, max_error: self.max_error }
            .conclude(cx)
    }
}

impl QuantizeWeights {
    fn requests(&self) -> Requests<'_> {
        Requests {
            keep_operators: self.keep_operators.clone(),
            keep_nodes: &self.keep_nodes,
            force_operators: self.force_operators.clone(),
            force_nodes: &self.force_nodes,
            max_error: self.max_error,
        }
    }

    /// Checks the options, and gives the layout of a weight whose shape suits it.
    fn layout(&self, rules: &QuantizationRules, has_samples: bool) -> Result<Layout> {
        let misuse = |text: String| PipelineError(text);
        ensure!(matches!(self.bits, 4 | 8), misuse(format!("`bits` must be 4 or 8, not {}", self.bits)));
        ensure!(self.samples > 0, misuse("`samples` must be 1 or more".into()));
        let can_measure = has_samples || self.max_error.is_none();
        ensure!(can_measure, misuse("`max_error` needs samples to measure on: give --calibrate".into()));
        let block = self.block_size.unwrap_or(if self.bits == 8 { BYTE_BLOCK_SIZE } else { rules.block_size });
        let is_usual = block.is_power_of_two() && BLOCK_SIZES.contains(&block);
        ensure!(is_usual, misuse(format!("`block_size` must be 16, 32, 64, 128 or 256, not {block}")));
        let has_blocks = rules.matmul_nbits || rules.block_bits.contains(&self.bits);
        let is_possible = has_blocks || self.block_size.is_none();
        ensure!(is_possible, misuse(format!("the target has no blocks of {} bits: leave out `block_size`", self.bits)));
        Ok(Layout { bits: self.bits, block: has_blocks.then_some(block), is_packed: rules.matmul_nbits })
    }
}

/// The candidates, in the order of their first products.
fn find(view: View, rules: &QuantizationRules, requests: &Requests, usual: Layout) -> Vec<(Candidate, Subject)> {
    let mut seen = FxHashSet::default();
    let mut found = Vec::new();
    for node in view.module().walk(view.module().main()).into_iter().map(|node| view.node(node)) {
        let subject = if !is_product(node) {
            let Some(table) = Table::read_by(node, |_| false).filter(|_| rules.integer_tables) else { continue };
            Ok(Subject::Table(table))
        } else if let Some(source) = source_of(node) {
            if !seen.insert(source.id()) {
                continue;
            }
            Weight::of(source, node).and_then(|weight| {
                let layout = layout_of(view, &weight, usual)?;
                Ok(Subject::Weight(weight, layout))
            })
        } else {
            let Some(reason) = obstacle_of(node) else { continue };
            Err(reason)
        };
        let readers = match &subject {
            Ok(Subject::Weight(weight, _)) => [&weight.products[..], &weight.lookups].concat(),
            Ok(Subject::Table(table)) => table.lookups.clone(),
            _ => Vec::new(),
        };
        let verdicts: Vec<Verdict> = readers.into_iter().map(|reader| requests.verdict(view.node(reader))).collect();
        let obstacle = subject.as_ref().err().copied().or_else(|| verdicts.iter().find_map(|verdict| verdict.reason()));
        let usual_verdict = if verdicts.contains(&Verdict::Force) { Verdict::Force } else { Verdict::Open };
        let candidate = Candidate { node: node.id(), verdict: obstacle.map_or(usual_verdict, Verdict::Keep) };
        found.push((candidate, subject.ok().filter(|_| obstacle.is_none()).unwrap_or(Subject::Kept)));
    }
    found
}

fn layout_of(view: View, weight: &Weight, usual: Layout) -> Result<Layout, Reason> {
    let products = || weight.products.iter().map(|&product| view.node(product));
    if products().any(is_quantized) {
        return Err(Reason::QuantizedAlready);
    }
    let is_plain = |node: NodeRef| {
        !node.flag("transA") && ["alpha", "beta"].iter().all(|name| node.float(name).is_none_or(|factor| factor == 1.0))
    };
    let fills_bytes = usual.bits == ElemType::U8.bits() || usual.is_packed || weight.tensor.len().is_multiple_of(2);
    if weight.depth() < *BLOCK_SIZES.start() || !fills_bytes || (usual.is_packed && !products().all(is_plain)) {
        return Err(Reason::Form);
    }
    // Only MatMulNBits pads a last block. Others get the largest size that leaves none.
    let Some(block) = usual.block.filter(|_| !usual.is_packed || !weight.lookups.is_empty()) else { return Ok(usual) };
    let block = block.min(1 << weight.depth().trailing_zeros());
    if BLOCK_SIZES.contains(&block) { Ok(Layout { block: Some(block), ..usual }) } else { Err(Reason::Form) }
}

fn round_subject<'a>(
    subject: &'a Subject,
    runs: Option<&mut Runs>,
    spools: &mut Spools,
) -> Result<Option<Quantized<'a>>> {
    Ok(match subject {
        Subject::Weight(weight, layout) => {
            let inputs = runs.map_or(Ok(None), |runs| runs.inputs_of(weight, layout.block))?;
            round_weight(weight, *layout, inputs, spools)?.map(|rounded| Quantized::Weight(weight, rounded))
        }
        Subject::Table(table) => table.round(&mut spools.codes)?.map(|rounded| Quantized::Table(table, rounded)),
        Subject::Kept => None,
    })
}
