//! The last axes of a tensor as numbered lanes, and where a node that moves elements takes each lane from.

use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::Dim;

use crate::layout::taken_run;

/// A head with more features is not looked into.
const MOST_LANES: usize = 1024;

/// A tensor whose last `axes` axes have fixed sizes, and are taken as one.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Tail<'a> {
    pub(super) value: ValueRef<'a>,
    pub(super) axes: usize,
}

/// All elements of a tensor that have one position in its tail.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Lane<'a> {
    pub(super) tail: Tail<'a>,
    pub(super) index: usize,
}

impl<'a> Tail<'a> {
    /// The dims before the tail.
    pub(super) fn leading(self) -> Option<&'a [Dim]> {
        let shape = self.value.shape()?;
        Some(&shape[..shape.len().checked_sub(self.axes)?])
    }

    fn sizes(self) -> Option<Vec<usize>> {
        self.value.shape()?[self.leading()?.len()..].iter().map(|dim| dim.as_size()).collect()
    }

    pub(super) fn width(self) -> Option<usize> {
        let width = self.sizes()?.into_iter().try_fold(1, usize::checked_mul)?;
        (1..=MOST_LANES).contains(&width).then_some(width)
    }

    pub(super) fn lanes(self) -> Option<Vec<Lane<'a>>> {
        Some((0..self.width()?).map(|index| Lane { tail: self, index }).collect())
    }

    /// For each lane, that of an operand which is broadcast or tiled to this tensor.
    pub(super) fn repeating(self, operand: ValueRef<'a>) -> Option<Vec<Lane<'a>>> {
        let tail = Self { value: operand, axes: self.axes.min(operand.rank()?) };
        let own_sizes = self.sizes()?;
        let sizes = tail.width().and(tail.sizes())?;
        let source = |mut rest: usize| {
            let mut index = 0;
            let mut stride = 1;
            for (own, size) in own_sizes.iter().rev().zip(sizes.iter().rev()) {
                index += rest % own % size * stride;
                stride *= size;
                rest /= own;
            }
            Lane { tail, index }
        };
        Some((0..self.width()?).map(source).collect())
    }

    /// For each lane, the one that it is a copy of. The node may also move the leading axes, in all lanes alike.
    pub(super) fn sources(self) -> Option<Vec<Lane<'a>>> {
        let node = self.value.producer().filter(|node| node.operator().is_some())?;
        let input = node.input(0)?;
        let width = self.width()?;
        let leading = self.leading()?.len();
        match node.kind() {
            "Expand" | "Tile" => self.repeating(input),
            "Concat" => self.concatenated(node, node.call().axis(0).ok()?.checked_sub(leading)?),
            "Slice" | "Split" | "Gather" => self.selected(node),
            "Transpose" => {
                let keeps_tail =
                    node.call().permutation().ok()?.into_iter().enumerate().skip(leading).all(|(to, from)| to == from);
                Self { value: input, ..self }.lanes().filter(|_| keeps_tail)
            }
            _ if node.is(Traits::RESHAPES) => (1..=input.rank()?)
                .map(|axes| Self { value: input, axes })
                .find(|tail| tail.width() == Some(width))?
                .lanes(),
            _ => None,
        }
    }

    fn concatenated(self, node: NodeRef<'a>, axis: usize) -> Option<Vec<Lane<'a>>> {
        let blocks: usize = self.sizes()?[..axis].iter().product();
        let inputs: Vec<Vec<Lane>> =
            node.inputs().map(|value| Self { value, ..self }.lanes()).collect::<Option<_>>()?;
        let block = |block: usize| inputs.iter().flat_map(move |lanes| lanes.chunks(lanes.len() / blocks).nth(block));
        Some((0..blocks).flat_map(block).flatten().copied().collect())
    }

    fn selected(self, node: NodeRef<'a>) -> Option<Vec<Lane<'a>>> {
        let input = node.input(0)?;
        let leading = self.leading()?.len();
        let unmoved = || Self { value: input, ..self }.lanes();
        let (axis, entries): (usize, Vec<usize>) = match node.kind() {
            "Slice" => {
                let mut slices = node.call().slices().ok()?;
                slices.retain(|slice| slice.axis >= leading && !slice.is_whole());
                let [slice] = &slices[..] else { return unmoved().filter(|_| slices.is_empty()) };
                let start = slice.start.as_int()?;
                (slice.axis, (0..slice.count.as_int()?).map(|at| (start + at * slice.step) as usize).collect())
            }
            "Gather" => {
                let axis = node.call().axis(0).ok()?;
                let indices = node.input(1)?;
                if axis < leading {
                    return unmoved().filter(|_| indices.rank().is_some_and(|rank| axis + rank <= leading));
                }
                let size = input.shape()?[axis].as_int()?;
                let entry = |index: i64| (-size..size).contains(&index).then(|| index.rem_euclid(size) as usize);
                (axis, indices.fact().ints()?.into_iter().map(entry).collect::<Option<_>>()?)
            }
            _ if node.call().axis(0).ok()? < leading => return unmoved(),
            _ => taken_run(node, self.value).map(|(axis, run)| (axis, run.collect()))?,
        };
        let tail = Self { value: input, axes: input.rank()? - leading };
        let sizes = tail.sizes()?;
        let inner: usize = sizes[axis - leading + 1..].iter().product();
        let lanes = tail.lanes()?;
        let blocks = lanes.chunks(sizes[axis - leading] * inner);
        Some(
            blocks
                .flat_map(|block| entries.iter().flat_map(|&entry| &block[entry * inner..][..inner]))
                .copied()
                .collect(),
        )
    }
}
