//! Rotations of pairs of features become RotaryEmbedding.

mod lanes;
mod rotation;
mod tables;

use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::{Array, ElemType, Position};

use super::OPSET;
use super::factors::{Axis, Factors, Layout, only};
use super::route::{Route, Sizes};
use super::trace::{Link, Passes, Splits, sources};
use crate::framework::{Operand, Patch};
use rotation::{Rotation, Table};
use tables::{Tables, narrowed};

/// How many nodes after the sum may still put the rotated features in their places.
const MOST_JOINS: usize = 5;

/// The rule, with what it has learnt of the tables.
pub(super) fn rule() -> impl FnMut(NodeRef) -> Option<Patch> {
    let mut tables = Tables::default();
    move |sum| {
        if !sum.inputs().all(|input| input.made_by("Mul").is_some() || input.made_by("Concat").is_some()) {
            return None;
        }
        let joins = |node: &NodeRef| node.kind() == "Concat" || node.is(Traits::RESHAPES);
        let ends: Vec<NodeRef> =
            std::iter::successors(Some(sum), |node| node.follower().filter(joins)).take(MOST_JOINS).collect();
        ends.into_iter().rev().find_map(|end| fuse(sum, end, &Rotation::giving(end.output(0)?, &mut tables)?))
    }
}

/// What the leading axes of the input are to the operator.
struct Roles {
    batch: Axis,
    heads: Axis,
    positions: Axis,
}

fn fuse(sum: NodeRef, end: NodeRef, rotation: &Rotation) -> Option<Patch> {
    let input = rotation.input;
    sum.require(sum.opset() >= OPSET, "RotaryEmbedding needs opset 23")?;
    sum.require(matches!(input.elem()?, ElemType::F32 | ElemType::F16), "runtimes rotate only FP32 and FP16")?;
    let mut factors = Factors::default();
    let layout: Layout = input.shape()?.iter().map(|&size| factors.new_axis(size)).collect();
    let (features, leading) = layout.split_last()?;
    sum.require(factors.size(features).as_int()? % 2 == 0, "the operator takes only heads of an even size")?;
    let pairs = factors.new_axis(rotation.pairs.into());
    let tables = [&rotation.cosines, &rotation.sines];
    let [cosines, sines] = tables.map(|table| table_layout(&factors, table, leading, &pairs));
    let table_layouts = cosines.zip(sines).or_else(|| sum.decline("a table may or may not broadcast"))?;
    let varying = [table_layouts.0.concat(), table_layouts.1.concat()].concat();
    let roles = roles(&factors, leading, &varying).or_else(|| sum.decline("the angles differ from head to head"))?;

    // Attention takes the flat form too, so the nodes after the operator do not count.
    let sources = sources(&mut factors, input, layout.clone(), Passes { first_readers: true, ..Passes::default() });
    let flat = vec![roles.batch.clone(), roles.positions.clone(), [&roles.heads[..], features].concat()];
    let by_head = vec![roles.batch.clone(), roles.heads.clone(), roles.positions.clone(), features.clone()];
    let links = [flat, by_head].into_iter().filter_map(|form| Some((Link::reading(&factors, &sources, &form)?, form)));
    let (link, form) = links.min_by_key(|(link, _)| link.cost())?;

    let at = Position::Before(end.id());
    let sizes = Sizes::new(sum, tables.map(|table| table.tail.value).into_iter().chain([link.place.value]));
    let mut patch = Patch::new(sum);
    patch.place_at(at);
    let x = link.read(&mut patch, &sizes, &mut Splits::new(at))?;
    let wanted = [roles.batch, roles.positions, pairs];
    let mut emit_table = |table: &Table, layout: &Layout| {
        let angles = signed(&mut patch, table, input)?;
        Route::between(&factors, layout, &wanted)?.emit(&mut patch, &sizes, angles)
    };
    let inputs = [x, emit_table(tables[0], &table_layouts.0)?, emit_table(tables[1], &table_layouts.1)?];
    let mut node = patch.node("RotaryEmbedding", inputs).like(sum);
    if form.len() == 3 {
        node = node.attr("num_heads", factors.size(&roles.heads).as_int()?);
    }
    if rotation.is_interleaved {
        node = node.attr("interleaved", true);
    }
    if factors.size(features) != 2 * rotation.pairs as i64 {
        node = node.attr("rotary_embedding_dim", 2 * rotation.pairs);
    }
    let rotated = node.one();
    let result = Route::between(&factors, &form, &layout)?.emit(&mut patch, &sizes, rotated)?;
    patch.replace(end.output(0)?, result);
    Some(patch)
}

/// The layout of a table once it has one lane for each pair.
fn table_layout(factors: &Factors, table: &Table, leading: &[Axis], pairs: &Axis) -> Option<Layout> {
    let dims = table.tail.leading()?;
    let axes = dims.iter().zip(&leading[leading.len().checked_sub(dims.len())?..]);
    let axes = axes.map(
        |(&size, axis)| if size == 1 { Some(Axis::new()) } else { (size == factors.size(axis)).then(|| axis.clone()) },
    );
    axes.chain([Some(pairs.clone())]).collect()
}

/// The heads are an axis of fixed size along which the angles stay the same. The last other axis has the positions.
fn roles(factors: &Factors, leading: &[Axis], varying: &Axis) -> Option<Roles> {
    let is_heads =
        |&axis: &usize| only(&leading[axis], varying).is_empty() && factors.size(&leading[axis]).as_int().is_some();
    let mut others = leading.to_vec();
    let heads = match leading.len() {
        3.. => others.remove((1..leading.len()).filter(is_heads).min_by_key(|&axis| leading[axis].is_empty())?),
        _ => Axis::new(),
    };
    let positions = others.pop()?;
    Some(Roles { batch: others.concat(), heads, positions })
}

fn signed(patch: &mut Patch, table: &Table, like: ValueRef) -> Option<Operand> {
    let angles = narrowed(patch, table.tail, &table.indices)?;
    if !table.negated.contains(&true) {
        return Some(angles);
    }
    let signs: Vec<f64> = table.negated.iter().map(|&is_negated| if is_negated { -1.0 } else { 1.0 }).collect();
    Some(patch.op("Mul", (angles, Array::from_values(like.elem()?, &[signs.len()], signs).ok()?)))
}
