//! How far two results are apart: the one error metric.
//!
//! A slice is all elements of a tensor that share one index on one axis, such as a channel or a row. The error is
//! the largest difference in any slice, as a share of that slice's scale. So class scores are not judged on the scale
//! of the boxes beside them. A slice's scale is its largest value, with three corrections:
//!
//! 1. Masks, and other huge elements among ordinary ones, are judged on their own and set no scale.
//! 2. A scale has a floor, since nobody reads the last digits of a slice that is all but zero.
//! 3. A slice that is small because large terms cancel gets the scale of those terms: see [`Sensitivity`].

use surgec_ir::{Array, ElemType, Lane, Module};

use super::sensitivity::Sensitivity;
use crate::fact::Datum;

/// An element of this size may be a mask. The smallest in use is -10000.
const HUGE: f64 = 9000.0;
/// Huge elements stand apart if the others are all this many times smaller.
const GAP: f64 = 8.0;
/// A slice of this many elements is unlikely to be small by chance.
const FULL_SLICE: usize = 32;
/// The least scale of a slice of one element, as a share of the tensor's largest value or of 1, whichever is less.
const FLOOR: f64 = 1.0 / 32.0;
/// A finite result in place of an overflow is at least this large. FP16's exponential overflows from 11 on.
const LEAST_OVERFLOW: f64 = 10.0;
/// The error to allow in an element that has all but overflowed. The logarithm of a subnormal is off by up to 1%.
const EDGE_ERROR: f64 = 0.02;

/// The error that rounding in a module's narrowest float type may cause. It is 0 for FP32 and FP64.
pub fn rounding_tolerance(module: &Module) -> f64 {
    let used = module.values().filter(|&value| !module[value].uses().is_empty());
    let stated = used.filter_map(|value| match module[value].constant() {
        Some(tensor) => Some(tensor.elem()),
        None => module[value].declared()?.elem(),
    });
    let graphs = std::iter::once(module.main()).chain(module.functions().iter().map(|function| function.graph));
    let chosen = graphs.flat_map(|graph| module.walk(graph)).filter_map(|node| {
        ["to", "dtype", "output_dtype"]
            .into_iter()
            .find_map(|name| module[node].int(name))
            .and_then(ElemType::from_code)
    });
    let tolerances = stated.chain(chosen).map(|elem| match elem {
        ElemType::F16 => 1e-2,
        ElemType::BF16 => 8e-2,
        _ => 0.0,
    });
    tolerances.fold(0.0, f64::max)
}

/// How far a result is from the wanted one.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Difference {
    /// The largest difference in any slice, as a share of that slice's scale.
    pub error: f64,
    /// The largest difference, as a share of the whole tensor's largest value.
    pub overall: f64,
    /// The sum of the squares of the wanted elements.
    pub signal: f64,
    /// The sum of the squares of the differences.
    pub noise: f64,
    /// The elements that were not compared, because the wanted one had overflowed.
    pub overflowed: usize,
}

impl Difference {
    /// The root of the ratio of noise to signal. Masks count for neither.
    pub fn relative_noise(self) -> f64 {
        if self.signal > 0.0 { (self.noise / self.signal).sqrt() } else { 0.0 }
    }

    /// That of both results together.
    pub fn and(self, other: Self) -> Self {
        Self {
            error: self.error.max(other.error),
            overall: self.overall.max(other.overall),
            signal: self.signal + other.signal,
            noise: self.noise + other.noise,
            overflowed: self.overflowed + other.overflowed,
        }
    }
}

/// What is known of how a wanted result came about. The default knows nothing, and is the strictest.
#[derive(Clone, Copy, Default)]
pub struct Metric<'a> {
    /// How its elements answer to rounding.
    pub(super) sensitivity: Option<&'a Sensitivity>,
    /// Whether its inputs were extreme on purpose. Sensitivity then excuses any error. Else it raises no scale above
    /// the tensor's largest value or 1, whichever is more, so that it never hides a gross one.
    pub(super) is_stressed: bool,
    /// Whether its NaNs and infinities come from an overflow, which another form of the model need not repeat.
    pub(super) has_overflowed: bool,
    /// Whether the other result may have another type. The values are compared either way.
    pub(super) across_types: bool,
}

impl<'a> Metric<'a> {
    /// A metric for results that may differ in type.
    pub fn across_types() -> Self {
        Self { across_types: true, ..Self::default() }
    }

    /// Takes into account how the wanted result answers to rounding.
    pub fn with_sensitivity(self, sensitivity: Option<&'a Sensitivity>) -> Self {
        Self { sensitivity, ..self }
    }

    /// How far `got` is from `wanted`, or in words what else differs: the kind, type or shape, an integer or a NaN.
    pub fn difference(self, wanted: &Datum, got: &Datum) -> Result<Difference, String> {
        if std::mem::discriminant(wanted) != std::mem::discriminant(got) || wanted.arrays().len() != got.arrays().len()
        {
            return Err("is another kind of value, or a sequence of another length".into());
        }
        let mut total = Difference::default();
        for (index, (wanted, got)) in wanted.arrays().iter().zip(got.arrays()).enumerate() {
            let sensitivity = self.sensitivity.map_or(&[][..], |sensitivity| sensitivity.of_array(index));
            total = total.and(self.between_arrays(wanted, got, sensitivity)?);
        }
        Ok(total)
    }

    fn between_arrays(self, wanted: &Array, got: &Array, sensitivity: &[f32]) -> Result<Difference, String> {
        if wanted.shape() != got.shape() || (wanted.elem() != got.elem() && !self.across_types) {
            return Err(format!("is {}{:?}, not {}{:?}", got.elem(), got.shape(), wanted.elem(), wanted.shape()));
        }
        if wanted.is_empty() {
            return Ok(Difference::default());
        }
        match (wanted.elem(), got.elem()) {
            (elem, _) if !elem.is_float() => same_elements(wanted, got).map(|()| Difference::default()),
            (ElemType::F64, _) | (_, ElemType::F64) => self.between_floats::<f64>(wanted, got, sensitivity),
            _ => self.between_floats::<f32>(wanted, got, sensitivity),
        }
    }

    fn between_floats<T: Lane>(self, wanted: &Array, got: &Array, sensitivity: &[f32]) -> Result<Difference, String> {
        let (Ok(wanted_values), Ok(got_values)) = (wanted.values::<T>(), got.values::<T>()) else {
            return Err("has other elements".into());
        };
        let has_masks = huge_elements_stand_apart(&wanted_values);
        let mut slices = Slices::new(wanted.shape());
        let mut difference = Difference::default();
        let mut error_of_masks = 0.0f64;
        for (index, (want, have)) in wanted_values.iter().zip(got_values.iter()).enumerate() {
            let (want, have) = (want.to_f64(), have.to_f64());
            let answer: f64 = sensitivity.get(index).map_or(0.0, |&answer| answer.into());
            let mut element = Extremes::default();
            if !(want.is_finite() && have.is_finite()) {
                difference.overflowed += usize::from(self.is_excused_overflow(want, have, index)?);
            } else if answer.is_infinite() && (want - have).abs() <= EDGE_ERROR * want.abs() {
                difference.overflowed += 1;
            } else if has_masks && want.abs() >= HUGE {
                error_of_masks = error_of_masks.max((have / want - 1.0).abs());
            } else {
                let answer = if answer.is_finite() { answer } else { 0.0 };
                element = Extremes { difference: (want - have).abs(), value: want.abs(), sensitivity: answer };
                difference.signal += want * want;
                difference.noise += element.difference * element.difference;
            }
            slices.push(element);
        }
        let whole = slices.whole();
        let ceiling = if self.is_stressed { f64::INFINITY } else { whole.value.max(1.0) };
        // A result that is exactly zero has no size of its own, so it is taken to be of ordinary size.
        let unit = if whole.value == 0.0 { 1.0 } else { whole.value.min(1.0) };
        let error_of = |slice: &Extremes, elements: usize| {
            // The fewer its elements, the likelier a slice is small by chance, and the more the corrections count.
            let weight = 1.0 / elements.min(FULL_SLICE) as f64;
            let floor = weight * FLOOR * unit;
            let scale = slice.value.max(floor).max((weight * slice.sensitivity).min(ceiling));
            slice.difference / scale.max(f64::MIN_POSITIVE)
        };
        difference.error = slices.all().map(|(slice, size)| error_of(slice, size)).fold(error_of_masks, f64::max);
        difference.overall = error_of_masks.max(whole.difference / whole.value.max(unit));
        Ok(difference)
    }

    /// For two elements that are not both finite: false if they are the same, and an error if they differ unexcused.
    fn is_excused_overflow(self, want: f64, have: f64, index: usize) -> Result<bool, String> {
        if want == have || (want.is_nan() && have.is_nan()) {
            return Ok(false);
        }
        let is_plausible = want.is_nan() || (want.is_infinite() && have * want.signum() >= LEAST_OVERFLOW);
        if self.has_overflowed && is_plausible { Ok(true) } else { Err(other_element(want, have, index)) }
    }
}

fn other_element(want: f64, have: f64, index: usize) -> String {
    format!("has {have}, not {want}, at element {index}")
}

fn same_elements(wanted: &Array, got: &Array) -> Result<(), String> {
    if wanted == got {
        return Ok(());
    }
    if let (Ok(wanted_values), Ok(got_values)) = (wanted.values::<f64>(), got.values::<f64>()) {
        let first = wanted_values.iter().zip(got_values.iter()).position(|(want, have)| want != have);
        if let Some(index) = first {
            return Err(other_element(wanted_values[index], got_values[index], index));
        }
    }
    // Integers past 2^53 can differ although their doubles do not.
    let is_only_retyped = got.cast(wanted.elem()).is_ok_and(|cast| cast == *wanted);
    if is_only_retyped { Ok(()) } else { Err("has other elements".into()) }
}

fn huge_elements_stand_apart<T: Lane>(values: &[T]) -> bool {
    let mut least_huge = f64::INFINITY;
    let mut largest_other = None::<f64>;
    for size in values.iter().map(|value| value.to_f64().abs()).filter(|size| size.is_finite()) {
        if size >= HUGE {
            least_huge = least_huge.min(size);
        } else {
            largest_other = Some(largest_other.map_or(size, |largest| largest.max(size)));
        }
    }
    largest_other.is_some_and(|largest| largest * GAP < least_huge)
}

/// The largest of each quantity over some elements.
#[derive(Clone, Copy, Default)]
struct Extremes {
    difference: f64,
    value: f64,
    sensitivity: f64,
}

impl Extremes {
    fn absorb(&mut self, other: Self) {
        self.difference = self.difference.max(other.difference);
        self.value = self.value.max(other.value);
        self.sensitivity = self.sensitivity.max(other.sensitivity);
    }
}

/// Gathers the extremes of every slice of a tensor, from its elements in order.
struct Slices {
    /// For each axis of more than one element but the last, one entry for each index.
    outer: Vec<Vec<Extremes>>,
    /// The same for the last.
    columns: Vec<Extremes>,
    row: Extremes,
    column: usize,
    finished_rows: usize,
}

impl Slices {
    fn new(shape: &[usize]) -> Self {
        let mut outer: Vec<_> =
            shape.iter().filter(|&&size| size > 1).map(|&size| vec![Extremes::default(); size]).collect();
        let columns = outer.pop().unwrap_or_else(|| vec![Extremes::default()]);
        Self { outer, columns, row: Extremes::default(), column: 0, finished_rows: 0 }
    }

    fn push(&mut self, element: Extremes) {
        self.columns[self.column].absorb(element);
        self.row.absorb(element);
        self.column += 1;
        if self.column < self.columns.len() {
            return;
        }
        let row = std::mem::take(&mut self.row);
        let mut position = self.finished_rows;
        for axis in self.outer.iter_mut().rev() {
            let size = axis.len();
            axis[position % size].absorb(row);
            position /= size;
        }
        self.column = 0;
        self.finished_rows += 1;
    }

    fn whole(&self) -> Extremes {
        let mut whole = Extremes::default();
        self.columns.iter().for_each(|&column| whole.absorb(column));
        whole
    }

    /// Each slice, with the number of its elements.
    fn all(&self) -> impl Iterator<Item = (&Extremes, usize)> {
        let elements = self.finished_rows * self.columns.len();
        let axes = self.outer.iter().chain([&self.columns]);
        axes.flat_map(move |axis| axis.iter().map(move |slice| (slice, elements / axis.len())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(metric: Metric, shape: &[usize], wanted: &[f32], got: &[f32]) -> Result<f64, String> {
        let datum = |values: &[f32]| Datum::from(Array::new(shape, values.to_vec()));
        metric.difference(&datum(wanted), &datum(got)).map(|difference| difference.error)
    }

    #[test]
    fn a_small_channel_is_judged_on_its_own_scale_along_any_axis() {
        for (shape, stride) in [([2, 8, 8], 64), ([8, 2, 8], 8), ([8, 8, 2], 1)] {
            let fill = |score| (0..128).map(|at| if at / stride % 2 == 0 { 640.0 } else { score }).collect::<Vec<_>>();
            assert_eq!(error(Metric::default(), &shape, &fill(0.25), &fill(0.125)), Ok(0.5));
        }
    }

    #[test]
    fn masks_in_every_row_and_column_hide_nothing() {
        let found = error(Metric::default(), &[2, 2], &[1.0, -1e4, -1e4, 1.0], &[1.5, -1e4, -1e4, 1.0]);
        assert_eq!(found, Ok(0.5));
    }

    #[test]
    fn an_element_that_is_near_zero_by_chance_raises_no_alarm() {
        assert!(error(Metric::default(), &[3], &[2.0, 1e-7, -1.0], &[2.0, -1e-6, -1.0]).unwrap() < 1e-4);
    }

    #[test]
    fn only_an_overflow_may_become_finite() {
        let overflowed = Metric { has_overflowed: true, ..Metric::default() };
        let wanted = [1.0, f32::NEG_INFINITY];
        assert_eq!(error(overflowed, &[2], &wanted, &[1.0, -200.0]), Ok(0.0));
        assert!(error(overflowed, &[2], &wanted, &[1.0, 0.5]).is_err());
        assert!(error(overflowed, &[2], &[1.0, -200.0], &wanted).is_err());
        assert!(error(Metric::default(), &[2], &wanted, &[1.0, -200.0]).is_err());
    }
}
