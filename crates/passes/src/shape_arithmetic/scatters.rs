//! `x[:, :] = y`, which exporters write as a ScatterND with the position of every element.

use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::Dim;

use crate::framework::{Patch, Rule};

/// Constant indices with more entries are not read.
const MOST_ENTRIES: usize = 1 << 22;
/// How many reshapes in a row are looked through.
const MOST_RESHAPES: usize = 8;

pub(super) fn rules() -> Vec<Rule<'static>> {
    vec![
        Rule::new("whole-scatter", "a ScatterND to every position in order is its updates", whole_scatter)
            .on(&["ScatterND"]),
    ]
}

fn whole_scatter(node: NodeRef) -> Option<Patch> {
    let [data, indices, updates] = node.operands()?;
    let (depth, grid) = indices.shape()?.split_last()?;
    node.require(
        data.same_shape(updates) && *depth == Dim::from(grid.len()) && data.shape()?.starts_with(grid),
        "its updates may not cover the data",
    )?;
    node.require(node.text("reduction").is_none_or(|how| how == "none"), "it combines the updates with the data")?;
    let in_order = match indices.made_by("Concat") {
        Some(join) => {
            let by_axis = join.call().axis(0).ok()? == grid.len() && join.node().inputs().len() == grid.len();
            by_axis && join.inputs().enumerate().all(|(axis, column)| is_coordinate(column, grid, axis) == Some(true))
        }
        None => lists_coordinates(indices, grid, &Vec::from_iter(0..grid.len()))?,
    };
    node.require(in_order, "its indices may not be every position in order")?;
    Patch::forward(node, updates)
}

/// Whether a constant holds, for each position of the grid in turn, its coordinates along these axes.
fn lists_coordinates(value: ValueRef, grid: &[Dim], axes: &[usize]) -> Option<bool> {
    let entries: Vec<i64> = value.constant().filter(|list| (1..=MOST_ENTRIES).contains(&list.len()))?.to_vec()?;
    let sizes: Vec<usize> = grid.iter().map(|dim| dim.as_size()).collect::<Option<_>>()?;
    let strides: Vec<usize> = axes.iter().map(|&axis| sizes[axis + 1..].iter().product()).collect();
    let wanted = |at: usize| at / axes.len() / strides[at % axes.len()] % sizes[axes[at % axes.len()]];
    Some(entries.iter().enumerate().all(|(at, &entry)| entry == wanted(at) as i64))
}

/// The same elements in the same order, before any reshape.
fn unshaped<'a>(value: ValueRef<'a>) -> Option<ValueRef<'a>> {
    let source = |value: &ValueRef<'a>| value.producer().filter(|node| node.is(Traits::RESHAPES))?.input(0);
    std::iter::successors(Some(value), source).take(MOST_RESHAPES).last()
}

/// Whether a value with one element for each position of the grid holds that position's coordinate along `axis`.
fn is_coordinate(column: ValueRef, grid: &[Dim], axis: usize) -> Option<bool> {
    if column.shape()?.split_last()? != (&Dim::ONE, grid) {
        return Some(false);
    }
    let mut values = unshaped(column)?;
    if values.constant().is_some() {
        return lists_coordinates(values, grid, &[axis]);
    }
    let mut spread = grid;
    if let Some(expand) = values.made_by("Expand") {
        let fills_grid = values.shape()?.strip_prefix(grid)?.iter().all(|&dim| dim == 1);
        let missing = values.rank()?.checked_sub(expand.input(0)?.rank()?)?;
        spread = expand.input(0)?.shape()?;
        let runs_along_axis = grid[axis] == 1 || spread.get(axis.checked_sub(missing)?) == Some(&grid[axis]);
        if !fills_grid || !runs_along_axis {
            return Some(false);
        }
        values = unshaped(expand.input(0)?)?;
    }
    let long_axes = spread.iter().filter(|&&dim| dim != 1).count();
    if long_axes != usize::from(grid[axis] != 1) {
        return Some(false);
    }
    match values.made_by("Range") {
        Some(range) => Some(range.input(0)?.uniform()? == 0.0 && range.input(2)?.uniform()? == 1.0),
        None => lists_coordinates(values, &grid[axis..=axis], &[0]),
    }
}
