//! Elementwise operators, reductions, conversions, random numbers, signals and strings.

#[macro_use]
mod lanes;

mod activation;
mod arithmetic;
mod cast;
pub(super) mod contents;
mod cumulative;
mod determinant;
mod elementwise;
mod fourier;
mod fraction;
mod gguf;
mod logic;
mod loss;
mod ngrams;
mod packing;
mod quantize;
mod random;
mod ranking;
mod reduce;
mod softmax;
mod statistics;
mod strings;
mod unary;
mod windows;

use crate::operator::Operator;

pub(super) fn rows() -> Vec<Operator> {
    let families = [
        activation::rows(),
        arithmetic::rows(),
        cast::rows(),
        cumulative::rows(),
        determinant::rows(),
        fourier::rows(),
        gguf::rows(),
        logic::rows(),
        loss::rows(),
        ngrams::rows(),
        packing::rows(),
        quantize::rows(),
        random::rows(),
        ranking::rows(),
        reduce::rows(),
        softmax::rows(),
        strings::rows(),
        unary::rows(),
        windows::rows(),
    ];
    families.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests;
