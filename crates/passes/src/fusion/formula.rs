//! Reads the arithmetic around an activation as polynomials, so that one pattern covers every order of operands.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{ElemType, NodeId};

use super::operands::scalar;

/// How many operators deep a formula may be.
const DEPTH: usize = 6;
const ARITHMETIC: [&str; 6] = ["Add", "Sub", "Mul", "Div", "Neg", "Pow"];

/// The coefficients of 1, `x`, `x^2` and `x^3`.
pub(super) type Cubic = [f64; 4];

/// `plain(x) + gated(x) * t`, where `x` is the pattern's input and `t` the result of its core.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Formula {
    pub(super) plain: Cubic,
    pub(super) gated: Cubic,
}

impl Formula {
    const X: Self = Self { plain: [0.0, 1.0, 0.0, 0.0], gated: [0.0; 4] };
    const T: Self = Self { plain: [0.0; 4], gated: [1.0, 0.0, 0.0, 0.0] };

    fn number(number: f64) -> Self {
        Self { plain: [number, 0.0, 0.0, 0.0], gated: [0.0; 4] }
    }

    fn as_number(self) -> Option<f64> {
        let [number, ..] = self.plain;
        self.terms().all(|(t_power, x_power, _)| t_power + x_power == 0).then_some(number)
    }

    /// The power of `t`, the power of `x` and the coefficient of each term that is not 0.
    fn terms(self) -> impl Iterator<Item = (usize, usize, f64)> {
        let all = [self.plain, self.gated].into_iter().enumerate().flat_map(|(t_power, cubic)| {
            cubic.into_iter().enumerate().map(move |(x_power, coefficient)| (t_power, x_power, coefficient))
        });
        all.filter(|&(_, _, coefficient)| coefficient != 0.0)
    }

    /// `None` if the powers are too high for a formula.
    fn add_term(&mut self, t_power: usize, x_power: usize, coefficient: f64) -> Option<()> {
        let cubic = match t_power {
            0 => &mut self.plain,
            1 => &mut self.gated,
            _ => return None,
        };
        *cubic.get_mut(x_power)? += coefficient;
        Some(())
    }

    fn plus(mut self, sign: f64, other: Self) -> Option<Self> {
        for (t_power, x_power, coefficient) in other.terms() {
            self.add_term(t_power, x_power, sign * coefficient)?;
        }
        Some(self)
    }

    fn times(self, other: Self) -> Option<Self> {
        let mut product = Self::default();
        for (left_t, left_x, left) in self.terms() {
            for (right_t, right_x, right) in other.terms() {
                product.add_term(left_t + right_t, left_x + right_x, left * right)?;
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
        if value == self.x {
            return Some(Formula::X);
        }
        if value == self.t {
            return Some(Formula::T);
        }
        let Some(node) = value.producer() else {
            return Some(Formula::number(scalar(value, self.x).filter(|number| number.is_finite())?));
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
            "Neg" => Formula::default().plus(-1.0, a),
            "Add" => a.plus(1.0, second()?),
            "Sub" => a.plus(-1.0, second()?),
            "Mul" => a.times(second()?),
            "Div" => a.times(Formula::number(second()?.as_number().filter(|&divisor| divisor != 0.0)?.recip())),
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
        if before(&argument).is_none() && after(&core).is_none() {
            return None;
        }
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
    pub(super) fn is(&self, inner: Cubic, outer: Formula) -> bool {
        let found = [self.inner.plain, self.inner.gated, self.outer.plain, self.outer.gated];
        let wanted = [inner, [0.0; 4], outer.plain, outer.gated];
        let mut pairs = found.as_flattened().iter().zip(wanted.as_flattened());
        pairs.all(|(&found, &wanted)| self.is_near(found, wanted))
    }
}
