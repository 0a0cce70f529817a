//! All that a block does to its scores between the product and the Softmax, as one tensor to add.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{Array, Dim, ElemType, Symbol};

use super::bounds::{Bounds, lowest};
use super::elements::element;
use super::factors::{Axis, Factors, Layout, is_partial, only};
use super::route::{COPY_WEIGHT, Route, Sizes};
use crate::framework::{Operand, Patch};

/// A key whose bias is at most this gets no weight beside one whose bias is `PLAIN`.
pub(super) const HIDDEN: f64 = -9_000.0;
const PLAIN: f64 = -1_000.0;
/// A key whose bias is this far below another's gets no weight.
const LEAST_GAP: f64 = 1_000.0;
/// Adding a score to this, or to anything less, changes nothing in FP32.
const ABSORBING: f64 = -1e30;

/// Any position, as a symbol that no input's dim can be.
pub(super) fn any_position(name: &str) -> Dim {
    Symbol::named(&format!("any {name}")).into()
}

/// A tensor that broadcasts to the scores.
pub(super) struct Term<'a> {
    pub(super) value: ValueRef<'a>,
    layout: Layout,
    /// For each axis 1, or the scores' size where the tensor may have either.
    widening: Vec<Dim>,
}

impl<'a> Term<'a> {
    pub(super) fn new(factors: &Factors, value: ValueRef<'a>, scores: &[Axis]) -> Option<Self> {
        let shape = value.shape()?;
        let mut layout = scores[scores.len().checked_sub(shape.len())?..].to_vec();
        let mut widening = vec![Dim::ONE; shape.len()];
        for (axis, &size) in shape.iter().enumerate() {
            if size == 1 {
                layout[axis].clear();
            } else if size != factors.size(&layout[axis]) {
                widening[axis] = Some(factors.size(&layout[axis])).filter(|&whole| whole != 1)?;
            }
        }
        Some(Self { value, layout, widening })
    }

    fn element(&self, factors: &Factors, positions: &[(&Axis, Dim)]) -> Bounds {
        let entry = |(axis, &widening): (&Axis, &Dim)| {
            let position =
                positions.iter().find(|(own, _)| widening == 1 && factors.leaves(own) == factors.leaves(axis));
            if axis.is_empty() { Dim::ZERO } else { position.map_or(Dim::UNKNOWN, |&(_, position)| position) }
        };
        element(self.value, &self.layout.iter().zip(&self.widening).map(entry).collect::<Vec<_>>(), &[])
    }

    fn emit(&self, patch: &mut Patch, factors: &Factors, sizes: &Sizes, axes: &[Axis]) -> Option<Operand> {
        let mut operand = self.value.into();
        if self.widening.iter().any(|&size| size != 1) {
            operand = sizes.expand(patch, operand, &self.widening)?;
        }
        let held = factors.flat(&self.layout);
        let layout: Layout = axes.iter().map(|axis| only(axis, &held)).collect();
        Route::between(factors, &self.layout, &layout)?.emit(patch, sizes, operand)
    }
}

pub(super) enum Step<'a> {
    Add(Term<'a>),
    Subtract(Term<'a>),
    /// The scores become `fill` where the condition is `when`.
    Fill {
        condition: Term<'a>,
        when: bool,
        fill: f64,
    },
    Scale(f64),
    AtLeast(f64),
}

/// What an operator gives for a query that sees no key.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum BlindRows {
    /// Zeros, as the standard Attention. ONNX Runtime takes the lowest finite number for minus infinity there.
    Zeros,
    /// What a plain Softmax gives.
    Plain,
}

pub(super) struct Mask<'a> {
    steps: Vec<Step<'a>>,
    elem: ElemType,
    /// Whether the block turns the NaNs of a row of minus infinity into zeros.
    pub(super) is_guarded: bool,
    pub(super) may_have_infinite_row: bool,
    may_have_lowest_row: bool,
}

impl<'a> Mask<'a> {
    /// It declines if adding to the scores cannot do what the steps do.
    pub(super) fn new(
        root: NodeRef,
        factors: &Factors,
        steps: Vec<Step<'a>>,
        [queries, keys]: [&Axis; 2],
        elem: ElemType,
        is_guarded: bool,
    ) -> Option<Self> {
        let mut mask = Self { steps, elem, is_guarded, may_have_infinite_row: false, may_have_lowest_row: false };
        let query = any_position("query");
        let past = factors.size(keys) - factors.size(queries);
        let needed = PLAIN.max(mask.highest_fill(factors) + LEAST_GAP);
        let sees = |key: Dim| mask.element(factors, &[(queries, query), (keys, key)]).low >= needed;
        if sees(Dim::ZERO) || (past.at_least(0) && sees(query + past)) {
            return Some(mask);
        }
        // A row that is filled throughout has equal weights, whatever its scores were.
        let is_wide = elem != ElemType::F16;
        if let [Step::Fill { fill, .. }] = &mut mask.steps[..]
            && is_wide
        {
            *fill = fill.min(ABSORBING);
        }
        let mut scale = 1.0;
        for step in mask.steps.iter().rev() {
            match *step {
                Step::Scale(factor) => scale *= factor,
                Step::Fill { fill, .. } | Step::AtLeast(fill) => {
                    root.require(
                        fill * scale <= ABSORBING,
                        "a row may be filled with a number that scores would change",
                    )?;
                }
                _ => {}
            }
        }
        let anywhere = mask.element(factors, &[]);
        mask.may_have_infinite_row = anywhere.low == f64::NEG_INFINITY;
        mask.may_have_lowest_row = anywhere.least_finite <= next_after_lowest(elem);
        Some(mask)
    }

    /// The most that the later steps can make of a number which has taken the place of a score.
    fn highest_fill(&self, factors: &Factors) -> f64 {
        let fills = self.steps.iter().enumerate().filter_map(|(at, step)| match *step {
            Step::Fill { fill, .. } | Step::AtLeast(fill) => Some((fill, &self.steps[at + 1..])),
            _ => None,
        });
        let highs = fills.map(|(fill, later)| self.after(later, fill, factors, &[]).high);
        highs.fold(f64::NEG_INFINITY, f64::max)
    }

    fn element(&self, factors: &Factors, positions: &[(&Axis, Dim)]) -> Bounds {
        self.after(&self.steps, 0.0, factors, positions)
    }

    /// What `steps` make of the number `start`.
    fn after(&self, steps: &[Step], start: f64, factors: &Factors, positions: &[(&Axis, Dim)]) -> Bounds {
        let apply = |bias: Bounds, step: &Step| match step {
            Step::Add(term) => bias.plus(term.element(factors, positions)),
            Step::Subtract(term) => bias.plus(term.element(factors, positions).negated()),
            Step::Fill { condition, when, fill } => {
                let truth = condition.element(factors, positions);
                if *when { truth } else { truth.not() }.select(Bounds::number(*fill), bias)
            }
            Step::Scale(factor) => bias.times(Bounds::number(*factor)),
            Step::AtLeast(floor) => bias.max(Bounds::number(*floor)),
        };
        steps.iter().fold(Bounds::number(start), |bias, step| apply(bias, step).stored_as(self.elem))
    }

    pub(super) fn terms(&self) -> impl Iterator<Item = &Term<'a>> {
        self.steps.iter().filter_map(|step| match step {
            Step::Add(term) | Step::Subtract(term) | Step::Fill { condition: term, .. } => Some(term),
            Step::Scale(_) | Step::AtLeast(_) => None,
        })
    }

    fn held(&self, factors: &Factors) -> Axis {
        self.terms().flat_map(|term| factors.flat(&term.layout)).collect()
    }

    /// What it costs to repeat the mask for scores that are `[batch, heads, queries, keys]`.
    pub(super) fn cost(&self, factors: &Factors, scores: &[Axis]) -> i32 {
        let held = self.held(factors);
        COPY_WEIGHT * scores.iter().filter(|axis| is_partial(axis, &held)).count() as i32
    }

    /// The tensor to add, or an absent operand. ONNX Runtime broadcasts its batch and heads, but not its queries or keys.
    pub(super) fn emit(
        &self,
        patch: &mut Patch,
        factors: &Factors,
        sizes: &Sizes,
        scores: &[Axis],
        operator: BlindRows,
    ) -> Option<Operand> {
        let is_cut = |axis: &Axis| self.terms().any(|term| is_partial(axis, &factors.flat(&term.layout)));
        let cut =
            |axis: &Axis| if is_cut(axis) { axis.iter().map(|&leaf| vec![leaf]).collect() } else { vec![axis.clone()] };
        let fine: Layout = scores.iter().flat_map(cut).collect();
        let mut bias = None;
        for step in &self.steps {
            bias = Some(self.emit_step(patch, step, bias, |patch, term| term.emit(patch, factors, sizes, &fine))?);
        }
        let Some(bias) = bias else { return Some(Operand::ABSENT) };

        let held = self.held(factors);
        let summed: Layout = fine.iter().map(|axis| only(axis, &held)).collect();
        let merged: Layout =
            scores.iter().map(|axis| if only(axis, &held).is_empty() { Axis::new() } else { axis.clone() }).collect();
        let mut bias = Route::between(factors, &summed, &merged)?.emit(patch, sizes, bias)?;
        if operator == BlindRows::Zeros {
            bias = self.keep_blind_rows(patch, bias)?;
        }
        Route::between(factors, &merged, &[&merged[..2], &scores[2..]].concat())?.emit(patch, sizes, bias)
    }

    fn number(&self, number: f64) -> Option<Array> {
        Array::from_values(self.elem, &[], vec![number]).ok()
    }

    fn emit_step(
        &self,
        patch: &mut Patch,
        step: &Step,
        bias: Option<Operand>,
        emit: impl Fn(&mut Patch, &Term) -> Option<Operand>,
    ) -> Option<Operand> {
        Some(match step {
            Step::Add(term) => {
                let term = emit(patch, term)?;
                bias.map_or(term, |bias| patch.op("Add", [bias, term]))
            }
            Step::Subtract(term) => {
                let term = emit(patch, term)?;
                let negated = patch.op("Neg", [term]);
                bias.map_or(negated, |bias| patch.op("Add", [bias, negated]))
            }
            Step::Fill { condition, when, fill } => {
                let condition = emit(patch, condition)?;
                let fill = patch.operand(self.number(*fill)?);
                let zero = self.number(0.0)?;
                let kept = bias.unwrap_or_else(|| patch.operand(zero));
                patch.op("Where", if *when { [condition, fill, kept] } else { [condition, kept, fill] })
            }
            Step::Scale(factor) => patch.op("Mul", (bias?, self.number(*factor)?)),
            Step::AtLeast(floor) => patch.op("Max", (bias?, self.number(*floor)?)),
        })
    }

    /// Changes the bias so that the operator's zeros appear only where the block had them. A row of the lowest number
    /// had equal weights, and an unguarded row of minus infinity had NaNs.
    fn keep_blind_rows(&self, patch: &mut Patch, mut bias: Operand) -> Option<Operand> {
        if self.may_have_lowest_row {
            let next = self.number(next_after_lowest(self.elem))?;
            bias = if self.may_have_infinite_row {
                let is_lowest = patch.op("Equal", (bias, self.number(lowest(self.elem))?));
                patch.op("Where", (is_lowest, next, bias))
            } else {
                patch.op("Max", (bias, next))
            };
        }
        if self.may_have_infinite_row && !self.is_guarded {
            let largest = patch.node("ReduceMax", [bias]).list("axes", &[-1]).one();
            let is_blind = patch.op("Equal", (largest, self.number(f64::NEG_INFINITY)?));
            bias = patch.op("Where", (is_blind, self.number(f64::NAN)?, bias));
        }
        Some(bias)
    }
}

fn next_after_lowest(elem: ElemType) -> f64 {
    match elem {
        ElemType::F16 => -65472.0,
        ElemType::BF16 => f32::from_bits(0xff7e_0000).into(),
        _ => f32::MIN.next_up().into(),
    }
}
