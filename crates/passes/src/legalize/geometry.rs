//! Operators that select, place and resample elements.

use surgec_analysis::{Budget, Expansion, OpError, OpResult, Term, normal_axis, standard_operators};
use surgec_ir::{Array, Dim, ElemType};

use super::constants::admit_table;
use super::repair::Repair;

const SPREADS_NAN: &str = "an infinity or NaN in its input now spreads to other elements";

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::expanding("compress-by-gather", "Compress(x, c) = Gather(x, NonZero(c))", "Compress", compress),
        Repair::expanding("crop-and-pad", "CenterCropPad is a Slice and a Pad", "CenterCropPad", crop_pad),
        Repair::expanding(
            "affine-grid",
            "AffineGrid is each axis's coordinates times a column of theta",
            "AffineGrid",
            affine_grid,
        )
        .rounding(),
        Repair::expanding(
            "columns-by-convolution",
            "Col2Im is a ConvTranspose with a one-hot kernel",
            "Col2Im",
            columns,
        )
        .rounding()
        .costing(SPREADS_NAN),
        Repair::expanding(
            "scatter-by-elements",
            "a ScatterND that reduces is a ScatterElements on rows",
            "ScatterND",
            scatter,
        )
        .rounding(),
        Repair::expanding("small-determinant", "Det of up to 4 rows, by cofactors", "Det", determinant).rounding(),
        Repair::expanding(
            "resize-by-matrices",
            "a Resize of fixed sizes is a MatMul along each axis",
            "Resize",
            resize,
        )
        .rounding()
        .costing(SPREADS_NAN),
    ]
}

fn compress(e: &Expansion) -> OpResult {
    let x = if e.int("axis").is_some() { e.term(0)? } else { e.term(0)?.reshape(&[-1]) };
    let axis = e.int("axis").unwrap_or(0);
    let excess = e.term(1)?.dim(0).and_then(|length| Ok(length - x.dim(axis)?));
    e.only_if(!excess.is_ok_and(|excess| excess.at_least(1)), "its condition is longer than its axis")?;
    let positions = match e.input_ints(1) {
        Ok(chosen) => {
            e.vector(&(0..).zip(chosen).filter(|&(_, chosen)| chosen != 0).map(|(at, _)| at).collect::<Vec<_>>())
        }
        Err(_) => e.term(1)?.unary("NonZero").squeeze(&[0]),
    };
    e.give(0, x.gather(positions, axis))
}

fn crop_pad(e: &Expansion) -> OpResult {
    let (x, wanted, rank) = (e.term(0)?, e.term(1)?.cast(ElemType::I64), e.rank(0)?);
    let axes = e.ints("axes").map_or_else(|| (0..rank as i64).collect(), <[i64]>::to_vec);
    let axes = axes.into_iter().map(|axis| Ok(normal_axis(axis, rank)? as i64)).collect::<OpResult<Vec<_>>>()?;
    let axes = e.vector(&axes);
    let excess = x.unary("Shape").gather(axes, 0) - wanted;
    let (starts, lack) = (excess.binary("Max", 0.0) / 2.0, excess.unary("Neg").binary("Max", 0.0));
    let cropped = x.apply("Slice", &[starts, starts + wanted, axes], &[]);
    let before = lack / 2.0;
    e.give(
        0,
        e.node("Pad", &[Some(cropped), Some(before.concat(&[lack - before], 0)), None, Some(axes)], Default::default()),
    )
}

fn affine_grid(e: &Expansion) -> OpResult {
    let theta = e.term(0)?;
    let (axes, wide) = (theta.fixed(1)?, if theta.elem() == ElemType::F64 { ElemType::F64 } else { ElemType::F32 });
    e.only_if(matches!(axes, 2 | 3), "it is for neither 2 nor 3 axes")?;
    let theta = theta.cast(wide);
    let column =
        |index: i64| theta.slice(2, index, index + 1).reshape(&[vec![0], vec![1; axes as usize], vec![axes]].concat());
    let mut grid = column(axes);
    // Column 0 belongs to the last axis.
    for index in 0..axes {
        let size = e.term(1)?.slice(0, axes + 1 - index, axes + 2 - index);
        let (places, size) = (size.count_up().cast(wide) * 2.0, size.cast(wide));
        let fractions =
            if e.flag("align_corners") { places / (size - 1.0).binary("Max", 1.0) } else { (places + 1.0) / size };
        grid = grid + (fractions - 1.0).unsqueeze(&(1..=index + 1).collect::<Vec<_>>()) * column(index);
    }
    e.give(0, grid.cast(e.elem(0)?))
}

fn columns(e: &Expansion) -> OpResult {
    let (x, block) = (e.term(0)?, e.input_ints(2)?);
    e.only_if(x.elem().is_float() && e.count(1)? == block.len() as i64, "it is not on floats")?;
    let taps = block.iter().fold(1i64, |taps, &size| taps.saturating_mul(size)).max(1);
    let kernel = e.tensor(identity(e, taps)?.cast(x.elem())?).reshape(&[&[taps, 1], &block[..]].concat());
    let summed = match e.input_ints(1) {
        Ok(image) => columns_of_fixed_image(e, kernel, &image, &block)?,
        Err(_) => columns_of_any_image(e, kernel, &block)?,
    };
    e.give(0, summed.reshape_to(&[x.size(0), x.size(1) / taps as f64, e.term(1)?]))
}

/// What is left over behind the last block depends on the size, so the result is made long enough for any, and cut.
fn columns_of_any_image<'a>(e: &'a Expansion, kernel: Term<'a>, block: &[i64]) -> OpResult<Term<'a>> {
    let (x, image, axes) = (e.term(0)?, e.term(1)?, block.len());
    let each = |entry: &dyn Fn(usize) -> i64| (0..axes).map(entry).collect::<Vec<_>>();
    let before = each(&|at| e.entry("pads", at, 0));
    let strides = each(&|at| e.entry("strides", at, 1).max(1));
    let extent = |at: usize| (block[at] - 1).saturating_mul(e.entry("dilations", at, 1)).saturating_add(1);
    let slack = each(&|at| before[at].saturating_add(e.entry("pads", axes + at, 0)).saturating_sub(extent(at)));
    let places = (image + e.vector(&slack)) / e.vector(&strides) + 1.0;
    let taps = kernel.size(0);
    let planes = x.reshape_to(&[x.size(0) * (x.size(1) / taps), taps, places]);
    let mut attributes = e.attributes_but(&["pads"]);
    attributes.set("output_padding", each(&|at| strides[at] - 1));
    let summed = e.node("ConvTranspose", &[Some(planes), Some(kernel)], attributes);
    let before = e.vector(&before);
    Ok(summed.apply("Slice", &[before, before + image, e.vector(&each(&|at| at as i64 + 2))], &[]))
}

fn columns_of_fixed_image<'a>(e: &'a Expansion, kernel: Term<'a>, image: &[i64], block: &[i64]) -> OpResult<Term<'a>> {
    let (mut places, mut spare) = (Vec::new(), Vec::new());
    for (at, (&size, &kernel)) in image.iter().zip(block).enumerate() {
        let padded = Dim::from(size) + e.entry("pads", at, 0) + e.entry("pads", image.len() + at, 0);
        let room =
            (padded - Dim::from(kernel - 1) * e.entry("dilations", at, 1) - 1).as_int().filter(|&room| room >= 0);
        let (room, stride) = (room.ok_or(OpError::Unknown)?, e.entry("strides", at, 1).max(1));
        places.push(room / stride + 1);
        spare.push(room % stride);
    }
    let mut attributes = e.attributes_but(&[]);
    attributes.set("output_padding", spare);
    let planes = e.term(0)?.reshape(&[&[-1, kernel.fixed(0)?], &places[..]].concat());
    Ok(e.node("ConvTranspose", &[Some(planes), Some(kernel)], attributes))
}

fn identity(e: &Expansion, size: i64) -> OpResult<Array> {
    let size = admit_table(e, [size, size])?[0];
    Ok(Array::new(&[size, size], (0..size * size).map(|at| f32::from(at % (size + 1) == 0)).collect()))
}

fn scatter(e: &Expansion) -> OpResult {
    let (data, indices) = (e.term(0)?, e.term(1)?);
    let (depth, shape) = (indices.fixed(-1)?, data.unary("Shape"));
    e.only_if((1..=data.rank()? as i64).contains(&depth), "its indices have no axis")?;
    let (tuples, updates) =
        (indices.reshape(&[-1, depth]), e.term(2)?.apply("Flatten", &[], &[("axis", (indices.rank()? - 1).into())]));
    // A negative index counts from the end.
    let index = |axis: i64| tuples.slice(1, axis, axis + 1).binary("Mod", data.size(axis));
    let rows = (1..depth).fold(index(0), |rows, axis| rows * data.size(axis) + index(axis));
    let others = [Some(rows.binary("Expand", updates.unary("Shape"))), Some(updates)];
    let table = data.apply("Flatten", &[], &[("axis", depth.into())]);
    e.give(
        0,
        e.node("ScatterElements", &[Some(table), others[0], others[1]], e.attributes_but(&[])).reshape_to(&[shape]),
    )
}

fn determinant(e: &Expansion) -> OpResult {
    /// Of the last rows and these columns.
    fn minor<'a>(entries: &[Vec<Term<'a>>], columns: &[usize]) -> Term<'a> {
        let row = &entries[entries.len() - columns.len()];
        let product = |at: usize| match [&columns[..at], &columns[at + 1..]].concat() {
            rest if rest.is_empty() => row[columns[at]],
            rest => row[columns[at]] * minor(entries, &rest),
        };
        (1..columns.len()).fold(product(0), |sum, at| if at % 2 == 1 { sum - product(at) } else { sum + product(at) })
    }
    let (x, size) = (e.term(0)?, e.term(0)?.fixed(-1)?);
    e.only_if((1..=4).contains(&size), "the matrix is too large")?;
    let x = if x.elem() == ElemType::F64 { x } else { x.cast(ElemType::F32) };
    let rows = (0..size).map(|row| x.gather(e.tensor(Array::scalar(row)), -2));
    let entries: Vec<Vec<Term>> =
        rows.map(|row| (0..size).map(|column| row.gather(e.tensor(Array::scalar(column)), -1)).collect()).collect();
    e.give(0, minor(&entries, &(0..size as usize).collect::<Vec<_>>()).cast(e.elem(0)?))
}

/// Resizing is linear and treats each axis on its own, so resizing an identity matrix gives the matrix of that axis.
fn resize(e: &Expansion) -> OpResult {
    let (mut x, rank) = (e.term(0)?, e.rank(0)?);
    let is_linear = e.text("coordinate_transformation_mode") != Some("tf_crop_and_resize") && x.elem().is_float();
    e.only_if(
        is_linear && e.text("keep_aspect_ratio_policy").is_none_or(|policy| policy == "stretch"),
        "it crops, or keeps proportions",
    )?;
    let axes = e.ints("axes").map_or_else(|| (0..rank as i64).collect(), <[i64]>::to_vec);
    let scales = if e.has_input(3) { None } else { e.floats_from("scales", 2)? };
    let row = standard_operators().get("Resize").ok_or(OpError::Unknown)?;
    for (at, axis) in axes.into_iter().enumerate() {
        let (axis, scale) = (normal_axis(axis, rank)?, scales.as_ref().and_then(|scales| scales.get(at).copied()));
        let wanted = *e.output(0)?.shape().and_then(|shape| shape.get(axis)).ok_or(OpError::Unknown)?;
        if scale.map_or(wanted == x.dim(axis as i64)?, |scale| scale == 1.0) {
            continue;
        }
        let (from, to) = (x.fixed(axis as i64)?, wanted.as_int().ok_or(OpError::Unknown)?);
        e.only_if(from != to, "runtimes ignore a scale that leaves the size as it is")?;
        admit_table(e, [from, to])?;
        let factors = scale.map(|scale| Array::vector(&[1.0, scale as f32]));
        let sizes = scale.is_none().then(|| Array::vector(&[from, to]));
        let inputs = [Some(identity(e, from)?), None, factors, sizes];
        let matrix = row.apply(&e.attributes_but(&["axes"]), e.opset().max(13), inputs, 1, Budget::MODEL)?.remove(0);
        x = x
            .move_axis(axis, rank - 1)?
            .binary("MatMul", e.tensor(matrix.cast(x.elem())?))
            .move_axis(rank - 1, axis)?;
    }
    e.give(0, x)
}
