//! Random inputs, weights and operands.

use std::sync::Arc;

use surgec_ir::{Array, ElemType, Extent, Type};

use crate::builder::{Builder, Known, SCENARIOS, Val};

/// What the elements of a random constant may be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Numbers {
    Any,
    NonZero,
    Positive,
    Weights,
    /// 0 or 1.
    Mask,
    /// About a thousandth.
    Small,
    /// This number times a small whole one.
    Multiples(i32),
    /// Whole numbers near this one.
    Around(i32),
    Always(i32),
}

impl Builder {
    fn draw(&self, elem: ElemType, shape: &[usize], numbers: Numbers) -> Array {
        let number = |_| {
            let size = match numbers {
                _ if elem == ElemType::Bool => return self.below(2) as f64,
                Numbers::Mask => return f64::from(self.chance(0.6)),
                Numbers::Multiples(step) => return f64::from(step) * self.below(9) as f64,
                Numbers::Around(mean) => return f64::from(mean) + self.below(7) as f64 - 3.0,
                Numbers::Always(number) => return number.into(),
                Numbers::Small => 2e-3 * self.rng.borrow_mut().f64(),
                Numbers::Any if self.chance(0.05) => return 0.0,
                _ if elem.is_int() => 1.0 + self.below(4) as f64,
                Numbers::Weights => 0.6 * self.rng.borrow_mut().f64(),
                _ => 0.3 + 1.7 * self.rng.borrow_mut().f64(),
            };
            if numbers != Numbers::Positive && self.chance(0.5) { -size } else { size }
        };
        Array::from_values(elem, shape, (0..shape.iter().product::<usize>()).map(number).collect()).unwrap()
    }

    fn constant(&self, array: Array) -> Val<'_> {
        let id = self.module.borrow_mut().add_constant("", array.clone());
        self.note(id, "c", Known { arrays: vec![Some(array); SCENARIOS], exact: true })
    }

    pub(crate) fn tensor(&self, elem: ElemType, shape: &[usize], values: &[i64]) -> Val<'_> {
        self.constant(Array::from_values(elem, shape, values.to_vec()).unwrap())
    }

    pub(crate) fn ints(&self, values: &[i64]) -> Val<'_> {
        self.tensor(ElemType::I64, &[values.len()], values)
    }

    pub(crate) fn floats(&self, values: &[f32]) -> Val<'_> {
        self.constant(Array::vector(values))
    }

    pub(crate) fn filled(&self, elem: ElemType, shape: &[usize], value: f64) -> Val<'_> {
        self.constant(Array::from_values(elem, shape, vec![value; shape.iter().product()]).unwrap())
    }

    /// A constant, perhaps one that is in use already. Now and then it is only a default, which the caller overrides.
    pub(crate) fn random(&self, elem: ElemType, shape: &[usize], numbers: Numbers) -> Val<'_> {
        let earlier = self.constants.borrow().clone().into_iter().map(|(kind, id)| (kind, Val { g: self, id }));
        let mut fitting =
            earlier.filter(|(kind, old)| *kind == numbers && old.elem() == elem && old.shapes()[0] == shape);
        if let Some((_, shared)) = fitting.next_back().filter(|_| self.chance(0.25)) {
            return shared;
        }
        let value = match self.below(40) {
            0 => self.input(
                elem,
                &shape.iter().map(|&size| Extent::Fixed(size as i64)).collect::<Vec<_>>(),
                numbers,
                true,
            ),
            1..4 => self.filled(elem, shape, 1.0),
            4..7 if matches!(numbers, Numbers::Any) => self.filled(elem, shape, 0.0),
            7..9 if numbers != Numbers::Positive => self.filled(elem, shape, -1.0),
            9..11 => self.filled(elem, shape, 2.0),
            _ => self.constant(self.draw(elem, shape, numbers)),
        };
        self.constants.borrow_mut().push((numbers, value.id));
        value
    }

    pub(crate) fn input(&self, elem: ElemType, shape: &[Extent], numbers: Numbers, has_default: bool) -> Val<'_> {
        let array = |scenario: usize| {
            let size = |extent: &Extent| match extent {
                Extent::Fixed(size) => *size as usize,
                Extent::Named(name) => self.dims.iter().find(|dim| name == dim.0).unwrap().1[scenario],
                Extent::Unknown => self.dims[0].1[scenario],
            };
            Some(self.draw(elem, &shape.iter().map(size).collect::<Vec<_>>(), numbers))
        };
        let (declared, main) = (Arc::new(Type::tensor(elem, shape.to_vec())), self.module.borrow().main());
        let default = array(0).filter(|_| has_default).map(Into::into);
        let id = self.module.borrow_mut().add_input(main, "", Some(declared), default);
        self.note(id, "x", Known { arrays: (0..SCENARIOS).map(array).collect(), exact: true })
    }
}

impl<'a> Val<'a> {
    /// One number of its type. Now and then it has axes of size 1, which may raise the rank of a result.
    pub(crate) fn number(self, value: f64) -> Self {
        self.g.filled(self.elem(), &vec![1; self.g.mostly(0, self.g.below(self.rank() + 2))], value)
    }

    /// A constant that broadcasts with it, and now and then makes it larger.
    pub(crate) fn operand(self, numbers: Numbers) -> Self {
        let (g, share) = (self.g, self.g.pick(&[0.0, 0.4, 0.9]));
        let size = |size: Option<usize>| match size {
            Some(1) => g.mostly(1, 2),
            Some(size) if g.chance(share) => size,
            _ => 1,
        };
        let shape: Vec<usize> =
            g.mostly(None, Some(g.pick(&[1, 1, 2]))).into_iter().chain(self.sizes().into_iter().map(size)).collect();
        g.random(self.elem(), &shape[g.below(shape.len() + 1)..], numbers)
    }

    /// A constant that varies along one axis only.
    pub(crate) fn along(self, axis: usize, numbers: Numbers) -> Option<Self> {
        let mut shape = vec![1; self.rank()];
        shape[axis] = (*self.sizes().get(axis)?)?;
        Some(self.g.random(self.elem(), &shape[self.g.pick(&[0, axis])..], numbers))
    }

    /// Another value of its type that broadcasts with it, or else itself.
    pub(crate) fn partner(self) -> Self {
        let shapes = self.shapes();
        let fits = |a: &Vec<usize>, b: &Vec<usize>| {
            a.iter().rev().zip(b.iter().rev()).all(|(&a, &b)| a == b || a == 1 || b == 1)
        };
        let test = |other: Val| {
            other.elem() == self.elem() && other.shapes().iter().zip(&shapes).take(2).all(|(a, b)| fits(a, b))
        };
        self.g.find(test).unwrap_or(self)
    }
}
