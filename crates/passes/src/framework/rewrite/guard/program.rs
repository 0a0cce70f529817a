//! One side of a patch as arithmetic on single numbers, which is run with an estimate of its rounding errors.
//!
//! A constant is represented by one element: that of the largest effect, or that of one channel. A value from outside
//! is a number that the caller chooses.

use rustc_hash::FxHashMap;
use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::ValueId;

use super::arithmetic::{is_float, is_understood};
use super::channels::{Channel, Constants};
use super::region::{Region, maker_among};

/// What an operator that is not understood gives.
const ORDINARY_RESULT: f64 = 0.73;

/// Operands are the places of earlier instructions.
enum Instruction {
    /// A value from outside, by its place among the leaves.
    Leaf(usize),
    Constant(Estimate),
    Negation(usize),
    Sum(usize, usize),
    Product(usize, usize),
    Quotient(usize, usize),
    /// An operator that both sides have. It hands on the sizes and errors of its inputs.
    Shared(Vec<usize>),
    /// An operator that the other side may spell differently. It hands on how many digits its inputs have lost.
    Opaque(Vec<usize>),
}

/// A computed number.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub(super) value: f64,
    /// The size of the largest number whose rounding error is in it. Infinite after an overflow or an underflow.
    pub(super) noise: f64,
}

impl Estimate {
    fn exact(value: f64) -> Self {
        Self { value, noise: 0.0 }
    }

    fn rounded(value: f64) -> Self {
        Self { value, noise: value.abs() }
    }

    fn with_noise(self, noise: f64) -> Self {
        Self { noise: self.noise.max(noise), ..self }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Precision {
    Single,
    Double,
}

impl Precision {
    pub(super) fn round(self, value: f64) -> f64 {
        if self == Self::Single { f64::from(value as f32) } else { value }
    }

    fn sum(self, a: Estimate, b: Estimate) -> Estimate {
        let value = self.round(a.value + b.value);
        // A probe that is meant to cancel may miss by a rounding.
        let miss = if self == Self::Single { 2e-7 } else { 1e-12 };
        let value = if value.abs() <= miss * a.value.abs() { 0.0 } else { value };
        Estimate::rounded(value).with_noise(a.noise.max(b.noise))
    }

    /// The result of a product or quotient of numbers other than 0.
    fn scaled(self, value: f64, is_exact: bool) -> Estimate {
        let is_in_range = if self == Self::Single { (value as f32).is_normal() } else { value.is_normal() };
        let estimate = if is_exact { Estimate::exact(value) } else { Estimate::rounded(value) };
        if is_in_range || value.is_nan() { estimate } else { estimate.with_noise(f64::INFINITY) }
    }

    fn product(self, a: Estimate, b: Estimate) -> Estimate {
        let value = self.round(a.value * b.value);
        let own = match a.value == 0.0 || b.value == 0.0 {
            true => Estimate::exact(value),
            false => self.scaled(value, a.value.mul_add(b.value, -value) == 0.0),
        };
        own.with_noise((a.noise * b.value.abs()).max(b.noise * a.value.abs()))
    }

    fn quotient(self, a: Estimate, b: Estimate) -> Estimate {
        if b.value == 0.0 {
            return Estimate::exact(f64::NAN);
        }
        let value = self.round(a.value / b.value);
        let own = match a.value == 0.0 {
            true => Estimate::exact(value),
            false => self.scaled(value, value.mul_add(b.value, -a.value) == 0.0),
        };
        own.with_noise(a.noise.max(b.noise * value.abs()) / b.value.abs())
    }
}

/// The last instruction is the result.
pub(super) struct Program(Vec<Instruction>);

impl Program {
    /// The estimate of each instruction.
    pub(super) fn trace(&self, leaves: &[f64], precision: Precision) -> Vec<Estimate> {
        let mut trace: Vec<Estimate> = Vec::with_capacity(self.0.len());
        for instruction in &self.0 {
            let largest = |inputs: &[usize], measure: fn(Estimate) -> f64| {
                inputs.iter().map(|&input| measure(trace[input])).fold(0.0, f64::max)
            };
            let estimate = match *instruction {
                Instruction::Leaf(leaf) => Estimate::exact(precision.round(leaves[leaf])),
                Instruction::Constant(constant) => constant,
                Instruction::Negation(a) => Estimate { value: -trace[a].value, ..trace[a] },
                Instruction::Sum(a, b) => precision.sum(trace[a], trace[b]),
                Instruction::Product(a, b) => precision.product(trace[a], trace[b]),
                Instruction::Quotient(a, b) => precision.quotient(trace[a], trace[b]),
                Instruction::Shared(ref inputs) => {
                    let value = inputs.iter().map(|&input| trace[input].value).sum();
                    Estimate::rounded(value).with_noise(largest(inputs, |input| input.noise))
                }
                Instruction::Opaque(ref inputs) => {
                    let lost = largest(inputs, |input| input.noise / input.value.abs().max(1.0));
                    Estimate::rounded(ORDINARY_RESULT).with_noise(ORDINARY_RESULT * lost)
                }
            };
            trace.push(estimate);
        }
        trace
    }

    pub(super) fn result(&self, leaves: &[f64], precision: Precision) -> Estimate {
        self.trace(leaves, precision).pop().unwrap_or(Estimate::exact(0.0))
    }

    /// The places of the sums.
    pub(super) fn sums(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(|&place| matches!(self.0[place], Instruction::Sum(..)))
    }

    /// The pairs of leaves of which one is taken from the other.
    pub(super) fn differences(&self) -> impl Iterator<Item = [usize; 2]> {
        let leaf = |place: usize| if let Instruction::Leaf(leaf) = self.0[place] { Some(leaf) } else { None };
        self.0.iter().filter_map(move |instruction| {
            let Instruction::Sum(first, second) = *instruction else { return None };
            let Instruction::Negation(second) = self.0[second] else { return None };
            Some([leaf(first)?, leaf(second)?])
        })
    }
}

/// Turns the two sides of a region into programs over the same leaves.
pub(super) struct Translator<'a, 'r> {
    region: &'r Region<'a>,
    constants: &'r Constants,
    channel: Option<&'r Channel>,
    /// Whether both sides have the same operators that are not understood.
    shares_operators: bool,
    leaves: Vec<ValueId>,
    instructions: Vec<Instruction>,
    places: FxHashMap<ValueId, usize>,
}

impl<'a, 'r> Translator<'a, 'r> {
    pub(super) fn new(
        region: &'r Region<'a>,
        constants: &'r Constants,
        channel: Option<&'r Channel>,
        shares_operators: bool,
    ) -> Self {
        let (leaves, instructions, places) = Default::default();
        Self { region, constants, channel, shares_operators, leaves, instructions, places }
    }

    pub(super) fn leaf_count(&self) -> usize {
        self.leaves.len()
    }

    /// The program by which these nodes compute `result`.
    pub(super) fn program(&mut self, nodes: &[NodeRef<'a>], result: ValueRef<'a>) -> Program {
        self.places.clear();
        let place = self.value(nodes, result);
        self.instructions.truncate(place + 1);
        Program(std::mem::take(&mut self.instructions))
    }

    fn push(&mut self, instruction: Instruction) -> usize {
        self.instructions.push(instruction);
        self.instructions.len() - 1
    }

    fn value(&mut self, nodes: &[NodeRef<'a>], value: ValueRef<'a>) -> usize {
        if let Some(&place) = self.places.get(&value.id()) {
            return place;
        }
        let computed = maker_among(nodes, value).and_then(|maker| self.node(nodes, maker));
        let place = computed.or_else(|| self.constant(value, f64::abs)).unwrap_or_else(|| self.leaf(value));
        self.places.insert(value.id(), place);
        place
    }

    fn leaf(&mut self, value: ValueRef) -> usize {
        let known = self.leaves.iter().position(|&leaf| leaf == value.id());
        let leaf = known.unwrap_or(self.leaves.len());
        self.leaves.extend(known.is_none().then_some(value.id()));
        self.push(Instruction::Leaf(leaf))
    }

    /// The element of the channel, or else the finite one that has the largest `effect`.
    fn constant(&mut self, value: ValueRef, effect: fn(f64) -> f64) -> Option<usize> {
        let elements = self.constants.of(value)?;
        let of_channel = self.channel.map(|channel| elements.at(channel)).filter(|element| element.is_finite());
        let element = of_channel.or_else(|| elements.with_largest(effect))?;
        let estimate = if self.region.is_new(value) { Estimate::rounded(element) } else { Estimate::exact(element) };
        Some(self.push(Instruction::Constant(estimate)))
    }

    fn node(&mut self, nodes: &[NodeRef<'a>], node: NodeRef<'a>) -> Option<usize> {
        if !is_understood(node) {
            let is_variable = |input: &ValueRef| is_float(*input) && input.constant().is_none();
            let variables: Vec<ValueRef> = node.inputs().filter(is_variable).collect();
            let inputs = if variables.is_empty() { vec![node.input(0)?] } else { variables };
            let inputs = inputs.into_iter().map(|input| self.value(nodes, input)).collect();
            let shares = self.shares_operators;
            return Some(self.push(if shares { Instruction::Shared(inputs) } else { Instruction::Opaque(inputs) }));
        }
        let first = self.value(nodes, node.input(0).filter(|&input| is_float(input))?);
        let instruction = match node.kind() {
            "Neg" => Instruction::Negation(first),
            "Add" | "Sum" => {
                return Some(node.inputs().skip(1).fold(first, |sum, term| {
                    let term = self.value(nodes, term);
                    self.push(Instruction::Sum(sum, term))
                }));
            }
            "Sub" => {
                let second = self.value(nodes, node.input(1)?);
                Instruction::Sum(first, self.push(Instruction::Negation(second)))
            }
            "Mul" => Instruction::Product(first, self.value(nodes, node.input(1)?)),
            "Div" => {
                let divisor = node.input(1)?;
                let least = self.constant(divisor, |element| -element.abs());
                Instruction::Quotient(first, least.unwrap_or_else(|| self.value(nodes, divisor)))
            }
            "HardSigmoid" => {
                let [alpha, beta] = [("alpha", 0.2), ("beta", 0.5)].map(|(name, default)| {
                    self.push(Instruction::Constant(Estimate::rounded(node.float(name).unwrap_or(default).into())))
                });
                Instruction::Sum(self.push(Instruction::Product(first, alpha)), beta)
            }
            _ => return Some(first),
        };
        Some(self.push(instruction))
    }
}
