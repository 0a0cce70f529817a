//! A layout of an image in which each tap of a sliding window reads one unbroken slice.
//!
//! The image is padded, and split into a plane for each remainder of a coordinate by the stride. The window then moves
//! by one element, and its places are numbered as the elements of a plane are. These numbers are the *columns*. Those
//! at the end of a line, where the window would wrap around, are computed and thrown away.

use std::ops::Range;

/// The layout is not used where it needs this many times the columns or the memory, as with a very large dilation.
const MAX_WASTE: usize = 4;
const NEGLIGIBLE_ELEMENTS: usize = 1024;

/// One spatial axis. Place `p` and tap `t` read the image at `p * stride + t * dilation - before`.
#[derive(Clone, Copy)]
pub struct Axis {
    pub image: usize,
    pub places: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
}

/// Elements of the image, one stride apart, that follow each other in the layout.
struct Line {
    source: usize,
    target: usize,
    length: usize,
}

/// The layout for one window and one size of image.
pub struct Phases {
    /// The elements of an image.
    pub(crate) image: usize,
    /// The elements of an image in this layout.
    pub(crate) size: usize,
    pub(crate) places: usize,
    pub(crate) columns: usize,
    /// Where each tap reads for column 0.
    pub(crate) taps: Vec<usize>,
    lines: Vec<Line>,
    step: usize,
    /// The first column of each row of places.
    rows: Vec<usize>,
    row_length: usize,
}

impl Phases {
    /// `None` if the layout would be wasteful, or anything is empty. Every number must be below 2^31.
    pub fn new(axes: &[Axis]) -> Option<Self> {
        let (last, outer) = axes.split_last()?;
        if axes.iter().any(|axis| axis.image == 0 || axis.places == 0 || axis.kernel == 0) {
            return None;
        }
        let image = product(axes.iter().map(|axis| axis.image))?;
        let places = product(axes.iter().map(|axis| axis.places))?;
        let remainders: Vec<Vec<usize>> = axes.iter().map(Axis::remainders).collect();
        let size = product(axes.iter().map(Axis::extent).chain(remainders.iter().map(Vec::len)))?;
        if size > MAX_WASTE * (image + places) + NEGLIGIBLE_ELEMENTS {
            return None;
        }

        // Each list grows by one axis at a time, from the outermost. An entry holds a plane and a position in it.
        let mut taps = vec![(0, 0)];
        let mut starts = vec![((0, 0), 0)];
        let mut rows = vec![0];
        for (index, (axis, remainders)) in axes.iter().zip(&remainders).enumerate() {
            let join = |(plane, position): (usize, usize), (phase, offset): (usize, usize)| {
                (plane * remainders.len() + phase, position * axis.extent() + offset)
            };
            let tap = |tap: usize| (tap % remainders.len(), tap * axis.dilation / axis.stride);
            taps = taps.iter().flat_map(|&outer| (0..axis.kernel).map(move |own| join(outer, tap(own)))).collect();
            // Along the last axis, only the start of each line is listed.
            let most = if index < outer.len() { usize::MAX } else { 1 };
            rows = rows
                .iter()
                .flat_map(|row| (0..axis.places).take(most).map(move |own| row * axis.extent() + own))
                .collect();
            let mut longer = Vec::new();
            for &(target, source) in &starts {
                for (phase, &remainder) in remainders.iter().enumerate() {
                    for offset in axis.inside(remainder).take(most) {
                        let coordinate = offset * axis.stride + remainder - axis.before;
                        longer.push((join(target, (phase, offset)), source * axis.image + coordinate));
                    }
                }
            }
            starts = longer;
        }

        let plane_size = product(axes.iter().map(Axis::extent))?;
        let flat = |(plane, position): (usize, usize)| plane * plane_size + position;
        let last_remainders = remainders.last()?;
        let line = |(target, source): ((usize, usize), usize)| {
            let length = last.inside(last_remainders[target.0 % last_remainders.len()]).len();
            Line { source, target: flat(target), length }
        };
        let columns = rows.last()? + last.places;
        (columns <= MAX_WASTE * places).then(|| Self {
            image,
            size,
            places,
            columns,
            taps: taps.into_iter().map(flat).collect(),
            lines: starts.into_iter().map(line).collect(),
            step: last.stride,
            rows,
            row_length: last.places,
        })
    }

    /// Whether an image is in this layout as it is.
    pub(crate) fn is_plain(&self) -> bool {
        let copied: usize = self.lines.iter().filter(|line| line.source == line.target).map(|line| line.length).sum();
        self.step == 1 && self.size == self.image && copied == self.image
    }

    /// Copies an image into the layout. The padding is left as it is.
    #[inline(always)]
    pub(crate) fn spread(&self, image: &[f32], layout: &mut [f32]) {
        for line in &self.lines {
            let source = &image[line.source..];
            let target = &mut layout[line.target..][..line.length];
            match self.step {
                1 => target.copy_from_slice(&source[..line.length]),
                2 => {
                    for (target, pair) in target.iter_mut().zip(source.as_chunks::<2>().0) {
                        *target = pair[0];
                    }
                    target[line.length - 1] = source[2 * (line.length - 1)];
                }
                step => target.iter_mut().zip(source.iter().step_by(step)).for_each(|(target, &value)| *target = value),
            }
        }
    }

    /// How many places lie before a column.
    pub(crate) fn places_before(&self, column: usize) -> usize {
        let row = self.rows.partition_point(|&start| start <= column) - 1;
        row * self.row_length + self.row_length.min(column - self.rows[row])
    }

    /// The runs of these columns that are places, counted from the first column.
    pub(crate) fn runs(&self, columns: Range<usize>) -> Vec<Range<usize>> {
        let first = self.rows.partition_point(|&start| start + self.row_length <= columns.start);
        let rows = self.rows[first..].iter().take_while(|&&start| start < columns.end);
        let relative = |column: usize| column.clamp(columns.start, columns.end) - columns.start;
        rows.map(|&start| relative(start)..relative(start + self.row_length)).collect()
    }
}

impl Axis {
    /// The remainders by the stride at which taps read. Further taps repeat them in this order.
    fn remainders(&self) -> Vec<usize> {
        let later = (1..self.kernel).map(|tap| tap * self.dilation % self.stride);
        std::iter::once(0).chain(later.take_while(|&remainder| remainder != 0)).collect()
    }

    /// The size of a plane along this axis.
    fn extent(&self) -> usize {
        self.places + (self.kernel - 1) * self.dilation / self.stride
    }

    /// The offsets in the plane of a remainder that hold elements of the image, and not padding.
    fn inside(&self, remainder: usize) -> Range<usize> {
        let first_from = |bound: usize| bound.saturating_sub(remainder).div_ceil(self.stride).min(self.extent());
        first_from(self.before)..first_from(self.before + self.image)
    }
}

fn product(mut sizes: impl Iterator<Item = usize>) -> Option<usize> {
    sizes.try_fold(1, usize::checked_mul)
}
