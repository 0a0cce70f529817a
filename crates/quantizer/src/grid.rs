//! The numbers that a quantized tensor can hold.

/// The largest number of FP8 E4M3.
const FLOAT8_LARGEST: f32 = 448.0;
/// Its least normal number.
const FLOAT8_LEAST_NORMAL: f32 = 1.0 / 64.0;
/// Its numbers between one power of two and the next.
const FLOAT8_STEPS: f32 = 8.0;
const EXPONENT_BITS: u32 = 0x7f80_0000;

/// What the elements of a quantized tensor are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Levels {
    /// Whole numbers around a zero point of 0.
    Signed { low: f32, high: f32 },
    /// Whole numbers from 0 on, any of which may be the zero point.
    Unsigned { high: f32 },
    /// FP8 E4M3.
    Float8,
}

impl Levels {
    /// The least and the greatest level.
    pub fn bounds(self) -> (f32, f32) {
        match self {
            Self::Signed { low, high } => (low, high),
            Self::Unsigned { high } => (0.0, high),
            Self::Float8 => (-FLOAT8_LARGEST, FLOAT8_LARGEST),
        }
    }

    /// The level that is nearest to a value in units of the scale, counted from the zero point.
    #[inline(always)]
    pub(crate) fn nearest(self, value: f32, zero: f32) -> f32 {
        let (low, high) = self.bounds();
        let value = within(value, low - zero, high - zero);
        if self != Self::Float8 {
            return value.round_ties_even();
        }
        let step = float8_step(value);
        (value / step).round_ties_even() * step
    }
}

#[inline(always)]
fn float8_step(value: f32) -> f32 {
    f32::from_bits(value.to_bits() & EXPONENT_BITS).max(FLOAT8_LEAST_NORMAL) / FLOAT8_STEPS
}

/// `clamp` without its panic, which would keep a loop from being vectorized.
#[inline(always)]
pub(crate) fn within(value: f32, low: f32, high: f32) -> f32 {
    let value = if value > low { value } else { low };
    if value < high { value } else { high }
}

/// An interval that holds 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Range {
    pub low: f32,
    pub high: f32,
}

impl Range {
    /// The largest magnitude.
    pub fn peak(self) -> f32 {
        self.high.max(-self.low)
    }

    pub(crate) fn times(self, factor: f32) -> Self {
        Self { low: self.low * factor, high: self.high * factor }
    }

    pub(crate) fn with(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }
}

/// Levels with one scale and zero point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub levels: Levels,
    pub scale: f32,
    pub zero: f32,
}

impl Grid {
    /// The finest grid that covers a range.
    pub fn covering(range: Range, levels: Levels) -> Self {
        let (_, top) = levels.bounds();
        if !matches!(levels, Levels::Unsigned { .. }) {
            return Self { levels, scale: (range.peak() / top).max(f32::MIN_POSITIVE), zero: 0.0 };
        }
        let scale = ((range.high - range.low) / top).max(f32::MIN_POSITIVE);
        Self { levels, scale, zero: (-range.low / scale).round().abs() }
    }

    /// What the grid holds without clipping.
    pub fn range(self) -> Range {
        let (low, high) = self.levels.bounds();
        Range { low: (low - self.zero) * self.scale, high: (high - self.zero) * self.scale }
    }

    /// How far apart the grid's numbers are around a value.
    pub(crate) fn step_at(self, value: f32) -> f32 {
        if self.levels == Levels::Float8 { float8_step(value / self.scale) * self.scale } else { self.scale }
    }

    /// A value after it is quantized and dequantized.
    #[inline(always)]
    pub(crate) fn round_trip(self, value: f32) -> f32 {
        self.levels.nearest(value / self.scale, self.zero) * self.scale
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn float8_rounds_to_three_bits_and_saturates() {
        let nearest = |value| Levels::Float8.nearest(value, 0.0);
        assert_eq!([17.0, 19.0, -0.003, 0.0009, 1000.0].map(nearest), [16.0, 20.0, -0.00390625, 0.0, 448.0]);
    }

    #[test]
    fn an_unsigned_grid_holds_zero_exactly() {
        let grid = Grid::covering(Range { low: -1.0, high: 4.1 }, Levels::Unsigned { high: 255.0 });
        assert_eq!((grid.zero, grid.round_trip(0.0)), (50.0, 0.0));
        assert_eq!(grid.round_trip(-7.0), grid.range().low);
    }
}
