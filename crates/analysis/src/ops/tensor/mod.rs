//! Shapes, data movement, sequences and control flow.

mod common;
mod control;
mod filter;
mod gather;
mod generate;
mod join;
mod layout;
mod optional;
mod pad;
mod reshape;
mod scan;
mod scatter;
mod sequence;
mod shape;
mod slice;

pub use slice::AxisSlice;

use crate::operator::Operator;

pub(super) fn rows() -> Vec<Operator> {
    let families = [
        control::rows,
        filter::rows,
        gather::rows,
        generate::rows,
        join::rows,
        layout::rows,
        optional::rows,
        pad::rows,
        reshape::rows,
        scan::rows,
        scatter::rows,
        sequence::rows,
        shape::rows,
        slice::rows,
    ];
    families.into_iter().flat_map(|rows| rows()).collect()
}
