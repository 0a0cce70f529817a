//! Reads the formula that a dim's name may be, such as `past_sequence_length + sequence_length`.

use surgec_ir::Dim;

/// A longer name is no formula. This also bounds the nesting.
const LONGEST: usize = 256;

/// The value of a Python expression with `+ - * // % min max`, whose names `lookup` knows.
#[doc(hidden)]
pub fn parse_formula(text: &str, lookup: &dyn Fn(&str) -> Option<Dim>) -> Option<Dim> {
    let mut parser = Parser { rest: Some(text).filter(|text| text.len() <= LONGEST)?, lookup };
    parser.sum().filter(|dim| dim.is_known() && parser.rest.trim().is_empty())
}

struct Parser<'a> {
    rest: &'a str,
    lookup: &'a dyn Fn(&str) -> Option<Dim>,
}

impl Parser<'_> {
    fn skip(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn sum(&mut self) -> Option<Dim> {
        let mut sum = self.product()?;
        loop {
            if self.skip("+") {
                sum = sum + self.product()?;
            } else if self.skip("-") {
                sum = sum - self.product()?;
            } else {
                return Some(sum);
            }
        }
    }

    fn product(&mut self) -> Option<Dim> {
        let mut product = self.factor()?;
        loop {
            if self.skip("*") {
                product = product * self.factor()?;
            } else if self.skip("//") {
                product = product.floor_div(self.factor()?);
            } else if self.skip("%") {
                product = product.modulo(self.factor()?);
            } else {
                return Some(product);
            }
        }
    }

    fn factor(&mut self) -> Option<Dim> {
        if self.skip("-") {
            return Some(-self.factor()?);
        }
        if self.skip("(") {
            return self.sum().filter(|_| self.skip(")"));
        }
        let text = self.rest.trim_start();
        let end = text.find(|own: char| !own.is_ascii_alphanumeric() && own != '_').unwrap_or(text.len());
        let (word, rest) = text.split_at(end);
        self.rest = rest;
        match word {
            "min" | "Min" if self.skip("(") => self.arguments(Dim::min),
            "max" | "Max" if self.skip("(") => self.arguments(Dim::max),
            _ => word.parse::<i64>().ok().map(Dim::from).or_else(|| (self.lookup)(word)),
        }
    }

    fn arguments(&mut self, combine: fn(Dim, Dim) -> Dim) -> Option<Dim> {
        let mut result = self.sum()?;
        while self.skip(",") {
            result = combine(result, self.sum()?);
        }
        self.skip(")").then_some(result)
    }
}
