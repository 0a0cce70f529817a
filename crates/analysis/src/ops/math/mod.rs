//! Elementwise operators, reductions, conversions, random numbers, signals and strings.

#[macro_use]
mod lanes;

mod activation;
mod approximate;
mod arithmetic;
mod cast;
mod contents;
mod cumulative;
mod elementwise;
mod fraction;
mod lines;
mod logic;
mod quantize;
mod random;
mod ranking;
mod reduce;
mod softmax;
mod unary;

use crate::operator::Operator;

pub(super) fn rows() -> Vec<Operator> {
    let families = [
        activation::rows(),
        arithmetic::rows(),
        cast::rows(),
        cumulative::rows(),
        logic::rows(),
        quantize::rows(),
        random::rows(),
        ranking::rows(),
        reduce::rows(),
        softmax::rows(),
        unary::rows(),
    ];
    families.into_iter().flatten().collect()
}
