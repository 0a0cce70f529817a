//! Seeded random formulas against plain integer arithmetic.

use fastrand::Rng;
use surgec_ir::{Dim, Symbol};

const NAMES: [&str; 3] = ["a", "b", "c"];
const POINTS: usize = 24;
type Point = [i64; 3];
type Plain = fn(i64, i64) -> Option<i64>;

/// A formula with its value at each point. It has none where it divides by zero or does not broadcast.
#[derive(Clone)]
struct Sample {
    dim: Dim,
    values: Vec<Option<i64>>,
}

fn floor_div(a: i64, b: i64) -> Option<i64> {
    Some(a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0)))
}

fn combine(rng: &mut Rng, a: &Sample, b: &Sample) -> Sample {
    let (dim, plain): (Dim, Plain) = match rng.u8(..10) {
        0 | 1 => (a.dim + b.dim, i64::checked_add),
        2 => (a.dim - b.dim, i64::checked_sub),
        3 => (a.dim * b.dim, i64::checked_mul),
        4 => (a.dim.floor_div(b.dim), floor_div),
        5 => (a.dim.ceil_div(b.dim), |a, b| Some(-floor_div(-a, b)?)),
        6 => (a.dim.modulo(b.dim), |a, b| Some(a - floor_div(a, b)? * b)),
        7 => (a.dim.min(b.dim), |a, b| Some(a.min(b))),
        8 => (a.dim.max(b.dim), |a, b| Some(a.max(b))),
        _ => (a.dim.broadcast(b.dim), |a, b| {
            (a >= 0 && b >= 0 && (a == b || a == 1 || b == 1)).then_some(if a == 1 { b } else { a })
        }),
    };
    let values = a.values.iter().zip(&b.values).map(|(&a, &b)| plain(a?, b?).filter(|value| value.abs() < 1 << 24));
    Sample { dim, values: values.collect() }
}

/// Formulas over three symbols with random ranges, and points within those ranges.
fn samples(seed: u64) -> (Vec<Point>, Vec<Sample>) {
    let mut rng = Rng::with_seed(seed);
    let ranges = NAMES.map(|_| rng.choice([0..=i32::MAX.into(), 1..=i32::MAX.into(), 2..=9, -20..=20]).unwrap());
    let mut draw = |axis: usize| {
        let end = [3, 5, 40][rng.usize(..3)];
        rng.i64(-4..end).clamp(*ranges[axis].start(), *ranges[axis].end())
    };
    let points: Vec<Point> = (0..POINTS).map(|_| [draw(0), draw(1), draw(2)]).collect();
    let symbol = |axis: usize| Sample {
        dim: Dim::within(Symbol::named(NAMES[axis]), ranges[axis].clone()),
        values: points.iter().map(|point| Some(point[axis])).collect(),
    };
    let mut samples: Vec<Sample> = (0..3).map(symbol).collect();
    while samples.len() < 24 {
        let number = rng.i64(-3..9);
        let constant = Sample { dim: number.into(), values: vec![Some(number); POINTS] };
        let (a, b) = (&samples[rng.usize(..samples.len())], &samples[rng.usize(..samples.len())]);
        let b = if rng.bool() { b } else { &constant };
        let new = combine(&mut rng, a, b);
        samples.extend(new.dim.is_known().then_some(new));
    }
    (points, samples)
}

fn coordinate(point: &Point, name: &str) -> Option<i64> {
    Some(point[NAMES.iter().position(|&own| own == name)?])
}

/// Evaluates the subset of Python that formulas are printed in.
struct Python<'a>(&'a str, &'a Point);

impl Python<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.0.strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn sum(&mut self) -> i128 {
        let mut value = self.product();
        while let Some(sign) = [(" + ", 1), (" - ", -1)].into_iter().find(|sign| self.eat(sign.0)) {
            value += sign.1 * self.product();
        }
        value
    }

    fn product(&mut self) -> i128 {
        let mut value = self.factor();
        while let Some(operator) = ["*", "//"].into_iter().find(|operator| self.eat(operator)) {
            let right = self.factor();
            value = if operator == "*" { value * right } else { (value * right.signum()).div_euclid(right.abs()) };
        }
        value
    }

    fn factor(&mut self) -> i128 {
        if self.eat("-") {
            return -self.factor();
        }
        if let Some(call) = ["(", "min(", "max("].into_iter().find(|call| self.eat(call)) {
            let mut value = self.sum();
            while self.eat(", ") {
                value = if call == "min(" { value.min(self.sum()) } else { value.max(self.sum()) };
            }
            assert!(self.eat(")"), "a bracket is open before `{}`", self.0);
            return value;
        }
        let word;
        (word, self.0) = self.0.split_at(self.0.find(|c: char| !c.is_alphanumeric()).unwrap_or(self.0.len()));
        word.parse().unwrap_or_else(|_| coordinate(self.1, word).unwrap().into())
    }
}

const SEEDS: u64 = 200;

#[test]
fn formulas_keep_their_value_bounds_and_spelling() {
    for (points, samples) in (0..SEEDS).map(samples) {
        for Sample { dim, values } in samples {
            let text = dim.to_string();
            for (point, value) in points.iter().zip(values).filter_map(|(point, value)| Some((point, value?))) {
                assert_eq!(Python(&text, point).sum(), value.into(), "{dim} at {point:?}");
                assert_eq!(dim.evaluate(&|symbol| coordinate(point, &symbol.to_string())), Some(value), "{dim}");
                assert!((dim.bounds().0..=dim.bounds().1).contains(&value.into()), "{dim} at {point:?}");
                for &symbol in dim.symbols() {
                    let (range, own) =
                        (dim.range_given(symbol, &(value..=value)), coordinate(point, &symbol.to_string()));
                    assert!(range.unwrap().contains(&own.unwrap()), "{dim} = {value} at {point:?}");
                }
            }
        }
    }
}

#[test]
fn what_is_proved_holds() {
    for (_, samples) in (0..SEEDS).map(samples) {
        for (a, b) in samples.iter().flat_map(|a| samples.iter().step_by(3).map(move |b| (a, b))) {
            let (x, y) = (a.dim, b.dim);
            let (at_least, differs, is_one, quotient) =
                (x.at_least(y), x.differs_from(y), x.is_one_if(y), x.exact_div(y));
            for (p, q) in a.values.iter().zip(&b.values).filter_map(|(&p, &q)| p.zip(q)) {
                assert!(!at_least || p >= q, "{x} >= {y}");
                assert!(!differs || p != q, "{x} != {y}");
                assert!(!is_one || q != 1 || p == 1, "{x} is 1 if {y} is");
                assert!(quotient.is_none() || q == 0 || p % q == 0, "{y} divides {x}");
            }
        }
    }
}

#[test]
fn common_formulas_are_short() {
    let [h, n] = ["h", "n"].map(|name| Dim::from(Symbol::named(name)));
    let strided = |size: Dim| (size + 2 - 3).floor_div(2) + 1;
    assert_eq!(strided(strided(strided(h))).to_string(), "(h + 7)//8");
    assert_eq!((n * h * 12).floor_div(h * 4).to_string(), "3*n");
    assert_eq!(((n - 2).max(0) - 3).max(0), (n - 5).max(0));
    assert_ne!(((n - 2).max(0) + 3).max(1), (n + 1).max(1));
    assert_eq!(n.broadcast(h).to_string(), "max(h, n)*min(h, n, 1)");
    assert_eq!(n.broadcast(n.min(512)), n);
    assert_eq!(strided(h).broadcast(h), h.broadcast(strided(h)));
    assert!((n * 2).differs_from(1));
    assert_eq!((n - n.min(512)).range_given(Symbol::named("n"), &(0..=0)), Some(0..=512));
    assert!(!(Dim::from(i64::MAX) + 1).is_known());
}
