//! The element of a mask at a symbolic position, found by following that position back through the graph.

use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::{Dim, Tensor, ValueId};

use super::bounds::Bounds;

/// How many values one question may visit.
const MOST_VISITS: usize = 256;
/// A larger constant is not read.
const LARGEST_READ: usize = 1 << 22;
/// What is taken to bound the results of products, as of a bias that the model computes.
const ORDINARY: f64 = 65_000.0;

/// The element at `index`, in which an unknown entry stands for any position. The inputs `ones` hold only 1.
pub(super) fn element(value: ValueRef, index: &[Dim], ones: &[ValueId]) -> Bounds {
    BoundsReader { visits_left: MOST_VISITS, ones }.read(value, index)
}

struct BoundsReader<'a> {
    visits_left: usize,
    ones: &'a [ValueId],
}

impl BoundsReader<'_> {
    fn read(&mut self, value: ValueRef, index: &[Dim]) -> Bounds {
        let found = self.find(value, index).unwrap_or(Bounds::ANY);
        value.elem().map_or(Bounds::ANY, |elem| found.stored_as(elem))
    }

    fn read_anywhere(&mut self, value: ValueRef) -> Bounds {
        self.read(value, &vec![Dim::UNKNOWN; value.rank().unwrap_or(0)])
    }

    /// The element of an operand that broadcasts to `index` of `result`.
    fn read_broadcast(&mut self, operand: ValueRef, result: &[Dim], index: &[Dim]) -> Option<Bounds> {
        let shape = operand.shape()?;
        let skipped = result.len().checked_sub(shape.len())?;
        let entry = |(axis, &size): (usize, &Dim)| match size {
            _ if size == 1 => Dim::ZERO,
            _ if size == result[skipped + axis] => index[skipped + axis],
            _ => Dim::UNKNOWN,
        };
        Some(self.read(operand, &shape.iter().enumerate().map(entry).collect::<Vec<_>>()))
    }

    fn find(&mut self, value: ValueRef, index: &[Dim]) -> Option<Bounds> {
        self.visits_left = self.visits_left.checked_sub(1)?;
        let shape = value.shape().filter(|shape| shape.len() == index.len())?;
        if let Some(tensor) = value.constant() {
            return of_constant(tensor, index);
        }
        if let Some(&[only]) = value.fact().contents() {
            return Some(Bounds::whole(only));
        }
        if self.ones.contains(&value.id()) {
            return Some(Bounds::number(1.0));
        }
        let node = value.producer().filter(|node| node.operator().is_some())?;
        match node.kind() {
            "Range" => {
                let start = self.read_anywhere(node.input(0)?);
                let step = self.read_anywhere(node.input(2)?);
                let position = Some(*index.first()?).filter(|entry| entry.is_known());
                let any = Bounds::between(0.0, shape[0].bounds().1 as f64);
                Some(start.plus(step.times(position.map_or(any, Bounds::whole))))
            }
            "ConstantOfShape" => of_constant(&node.call().fill_value().ok()?.into(), &[]),
            "Expand" => self.read_broadcast(node.input(0)?, shape, index),
            "Trilu" => self.of_triangle(node, index),
            "Concat" => node.inputs().map(|input| self.read_anywhere(input)).reduce(Bounds::either),
            "MatMul" | "Gemm" | "Einsum" | "Conv" => Some(Bounds::between(-ORDINARY, ORDINARY)),
            "Sigmoid" | "Tanh" | "Sin" | "Cos" => Some(Bounds::between(-1.0, 1.0)),
            _ if node.is(Traits::RESHAPES | Traits::SELECTS) => {
                let input = node.input(0)?;
                Some(match moved_index(node, shape, index) {
                    Some(moved) => self.read(input, &moved),
                    None => self.read_anywhere(input),
                })
            }
            _ if node.is(Traits::ELEMENTWISE) || node.kind() == "Cast" => {
                let operands: Option<Vec<_>> =
                    node.inputs().map(|input| self.read_broadcast(input, shape, index)).collect();
                computed(node.kind(), &operands?, value.elem()?.is_float())
            }
            _ => None,
        }
    }

    fn of_triangle(&mut self, node: NodeRef, index: &[Dim]) -> Option<Bounds> {
        let &[.., row, column] = index else { return None };
        let edge = node.input(1).map_or(Bounds::number(0.0), |edge| self.read_anywhere(edge));
        let diagonal = Bounds::whole(column - row);
        let is_cut = if node.int("upper") == Some(0) { edge.less(diagonal) } else { diagonal.less(edge) };
        Some(is_cut.select(Bounds::number(0.0), self.read(node.input(0)?, index)))
    }
}

fn computed(kind: &str, operands: &[Bounds], is_float: bool) -> Option<Bounds> {
    Some(match (kind, operands) {
        ("Cast", &[x]) => x,
        ("Neg", &[x]) => x.negated(),
        ("Not", &[x]) => x.not(),
        ("Add", &[a, b]) => a.plus(b),
        ("Sub", &[a, b]) => a.plus(b.negated()),
        ("Mul", &[a, b]) => a.times(b),
        ("Div", &[a, b]) if is_float && b.low == b.high => a.times(Bounds::number(b.low.recip())),
        ("Max", &[a, b]) => a.max(b),
        ("Min", &[a, b]) => a.min(b),
        ("Less", &[a, b]) => a.less(b),
        ("Greater", &[a, b]) => b.less(a),
        ("LessOrEqual", &[a, b]) => b.less(a).not(),
        ("GreaterOrEqual", &[a, b]) => a.less(b).not(),
        ("Equal", &[a, b]) => a.less(b).not().and(b.less(a).not()),
        ("And", &[a, b]) => a.and(b),
        ("Or", &[a, b]) => a.not().and(b.not()).not(),
        ("Where", &[condition, chosen, otherwise]) => condition.select(chosen, otherwise),
        _ => return None,
    })
}

/// The position in the first input from which a node copies the element at `index`.
fn moved_index(node: NodeRef, shape: &[Dim], index: &[Dim]) -> Option<Vec<Dim>> {
    let mut moved = index.to_vec();
    match node.kind() {
        "Transpose" => {
            node.call().permutation().ok()?.into_iter().zip(index).for_each(|(axis, &entry)| moved[axis] = entry)
        }
        "Slice" => {
            for slice in node.call().slices().ok()? {
                moved[slice.axis] = slice.start + index[slice.axis] * slice.step;
            }
        }
        _ if node.is(Traits::RESHAPES) => {
            let mut sized = shape.iter().zip(index).filter(|(size, _)| **size != 1);
            let entry = |&size: &Dim| {
                if size == 1 { Some(Dim::ZERO) } else { Some(*sized.next().filter(|(own, _)| **own == size)?.1) }
            };
            moved = node.input(0)?.shape()?.iter().map(entry).collect::<Option<_>>()?;
            sized.next().is_none().then_some(())?;
        }
        _ => return None,
    }
    Some(moved)
}

/// The bounds of the diagonals that `index` may be on, which tells the two sides of a stored triangle apart.
fn of_constant(tensor: &Tensor, index: &[Dim]) -> Option<Bounds> {
    let values: Vec<f64> = (1..=LARGEST_READ).contains(&tensor.len()).then(|| tensor.to_vec())??;
    let (&[.., rows, columns], &[.., row, column]) = (tensor.shape(), index) else {
        return hull(&values);
    };
    let (first, last) = (column - row).bounds();
    let reached = values.chunks(columns).enumerate().filter_map(|(at, values)| {
        let clamped = |diagonal: i128| diagonal.saturating_add((at % rows) as i128).clamp(0, columns as i128) as usize;
        hull(values.get(clamped(first)..clamped(last.saturating_add(1)))?)
    });
    reached.reduce(Bounds::either)
}

fn hull(values: &[f64]) -> Option<Bounds> {
    let mut low = *values.first()?;
    let mut high = low;
    let mut least_finite = f64::INFINITY;
    for &value in values {
        if value.is_nan() {
            return Some(Bounds::ANY);
        }
        low = low.min(value);
        high = high.max(value);
        if value > f64::NEG_INFINITY {
            least_finite = least_finite.min(value);
        }
    }
    Some(if low == high { Bounds::number(low) } else { Bounds { least_finite, ..Bounds::between(low, high) } })
}
