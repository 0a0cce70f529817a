//! Reads the arithmetic around an activation as polynomials, so that one pattern covers every order of operands.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{ElemType, NodeId};

use super::operands::scalar;

/// How many operators deep a formula may be.
const DEPTH: usize = 6;
const ARITHMETIC: [&str; 6] = ["Add", "Sub", "Mul", "Div", "Neg", "Pow"];

/// A polynomial in the pattern's input `x` and its core's result `t`. Entry `[j][i]` belongs to `t^j * x^i`.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Formula(pub(super) [[f64; 4]; 2]);

impl Formula {
    fn term(t: usize, x: usize, coefficient: f64) -> Self {
        let mut formula = Self::default();
        formula.0[t][x] = coefficient;
        formula
    }

    fn terms(self) -> impl Iterator<Item = (usize, usize, f64)> {
        (0..8).map(move |at| (at / 4, at % 4, self.0[at / 4][at % 4])).filter(|term| term.2 != 0.0)
    }

    fn as_number(self) -> Option<f64> {
        self.terms().all(|(t, x, _)| t + x == 0).then_some(self.0[0][0])
    }

    fn plus(mut self, sign: f64, other: Self) -> Self {
        other.terms().for_each(|(t, x, coefficient)| self.0[t][x] += sign * coefficient);
        self
    }

    fn times(self, other: Self) -> Option<Self> {
        let mut product = Self::default();
        for (t, x, a) in self.terms() {
            for (u, y, b) in other.terms() {
                *product.0.get_mut(t + u)?.get_mut(x + y)? += a * b;
            }
        }
        Some(product)
    }
}

struct FormulaReader<'a> {
    x: ValueRef<'a>,
    t: ValueRef<'a>,
    nodes: Vec<NodeId>,
}

impl<'a> FormulaReader<'a> {
    fn read(&mut self, value: ValueRef<'a>, depth: usize) -> Option<Formula> {
        if value == self.x || value == self.t {
            return Some(Formula::term(usize::from(value == self.t), usize::from(value == self.x), 1.0));
        }
        let Some(node) = value.producer() else {
            return Some(Formula::term(0, 0, scalar(value, self.x).filter(|number| number.is_finite())?));
        };
        if depth == DEPTH || !is_arithmetic(node) {
            return None;
        }
        if !self.nodes.contains(&node.id()) {
            self.nodes.push(node.id());
        }
        let a = self.read(node.input(0)?, depth + 1)?;
        let mut second = || self.read(node.input(1)?, depth + 1);
        match node.kind() {
            "Neg" => Some(Formula::default().plus(-1.0, a)),
            "Add" => Some(a.plus(1.0, second()?)),
            "Sub" => Some(a.plus(-1.0, second()?)),
            "Mul" => a.times(second()?),
            "Div" => a.times(Formula::term(0, 0, second()?.as_number().filter(|&divisor| divisor != 0.0)?.recip())),
            _ => match second()?.as_number()? {
                2.0 => a.times(a),
                3.0 => a.times(a)?.times(a),
                _ => None,
            },
        }
    }
}

fn is_arithmetic(node: NodeRef) -> bool {
    ARITHMETIC.contains(&node.kind())
}

/// `output = outer(x, core(inner(x)))`.
pub(super) struct Composition<'a> {
    pub(super) x: ValueRef<'a>,
    pub(super) output: ValueRef<'a>,
    pub(super) inner: Formula,
    pub(super) outer: Formula,
    /// The core and all the arithmetic.
    pub(super) nodes: Vec<NodeId>,
}

impl<'a> Composition<'a> {
    /// The largest way to read the nodes around `core` that `accept` takes.
    pub(super) fn around<T>(core: NodeRef<'a>, accept: impl Fn(&Self) -> Option<T>) -> Option<(Self, T)> {
        let (argument, t) = (core.input(0)?, core.output(0)?);
        let before = |value: &ValueRef<'a>| {
            value.producer().filter(|&node| is_arithmetic(node))?.inputs().find(|input| input.stored().is_none())
        };
        let after = |node: &NodeRef<'a>| node.follower().filter(|&node| is_arithmetic(node));
        // A core on its own is no pattern, and is the common case.
        before(&argument).map(drop).or_else(|| after(&core).map(drop))?;
        let inputs: Vec<_> = std::iter::successors(Some(argument), before).take(DEPTH + 1).collect();
        let ends: Vec<_> = std::iter::successors(Some(core), after).take(DEPTH).collect();
        inputs.into_iter().rev().find_map(|x| {
            let mut reader = FormulaReader { x, t, nodes: vec![core.id()] };
            let inner = reader.read(argument, 0)?;
            ends.iter().rev().find_map(|end| {
                let mut reader = FormulaReader { x, t, nodes: reader.nodes.clone() };
                let output = end.output(0)?;
                let found = Self { x, output, inner, outer: reader.read(output, 0)?, nodes: reader.nodes };
                accept(&found).map(|accepted| (found, accepted))
            })
        })
    }

    /// Whether a constant is `wanted`, as nearly as exporters write it in this element type.
    pub(super) fn is_near(&self, found: f64, wanted: f64) -> bool {
        let tolerance = match self.x.elem() {
            Some(ElemType::F16) => 1e-3,
            Some(ElemType::BF16) => 8e-3,
            _ => 2e-5,
        };
        wanted.is_finite() && (found - wanted).abs() <= tolerance * wanted.abs()
    }

    /// Whether the two formulas are nearly these.
    pub(super) fn is(&self, inner: [f64; 4], outer: [[f64; 4]; 2]) -> bool {
        let (found, wanted) = ([self.inner.0, self.outer.0], [[inner, [0.0; 4]], outer]);
        let mut pairs = found.as_flattened().as_flattened().iter().zip(wanted.as_flattened().as_flattened());
        pairs.all(|(&found, &wanted)| self.is_near(found, wanted))
    }
}
