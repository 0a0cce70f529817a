//! Floats of 16 bits and fewer. One codec serves them all, since no crate covers the `fnuz`, 6-bit and 4-bit kinds.

use crate::ElemType;

#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// The top exponent holds the infinities and NaNs.
    Ieee,
    /// All ones is NaN.
    Finite,
    /// The pattern of negative zero is NaN.
    UnsignedZero,
    None,
}

#[derive(Clone, Copy)]
pub(super) struct Minifloat {
    exponent: u32,
    mantissa: u32,
    bias: i32,
    specials: Specials,
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Minifloat {
    pub(super) fn of(elem: ElemType) -> Option<Self> {
        let (exponent, mantissa, bias, specials) = match elem {
            ElemType::F16 => (5, 10, 15, Specials::Ieee),
            ElemType::BF16 => (8, 7, 127, Specials::Ieee),
            ElemType::F8E4M3Fn => (4, 3, 7, Specials::Finite),
            ElemType::F8E4M3Fnuz => (4, 3, 8, Specials::UnsignedZero),
            ElemType::F8E5M2 => (5, 2, 15, Specials::Ieee),
            ElemType::F8E5M2Fnuz => (5, 2, 16, Specials::UnsignedZero),
            ElemType::F6E2M3 => (2, 3, 1, Specials::None),
            ElemType::F6E3M2 => (3, 2, 3, Specials::None),
            ElemType::F4E2M1 => (2, 1, 1, Specials::None),
            _ => return None,
        };
        Some(Self { exponent, mantissa, bias, specials })
    }

    fn sign_bit(self) -> u16 {
        1 << (self.exponent + self.mantissa)
    }

    fn largest_finite(self) -> u16 {
        let ones = self.sign_bit() - 1;
        match self.specials {
            Specials::Ieee => ones - (1 << self.mantissa),
            Specials::Finite => ones - 1,
            Specials::UnsignedZero | Specials::None => ones,
        }
    }

    pub(super) fn decode(self, bits: u16) -> f64 {
        let magnitude = bits & (self.sign_bit() - 1);
        let exponent = i32::from(magnitude >> self.mantissa);
        let fraction = magnitude & ((1 << self.mantissa) - 1);
        let value = if self.specials == Specials::UnsignedZero && bits == self.sign_bit() {
            f64::NAN
        } else if magnitude > self.largest_finite() {
            if self.specials == Specials::Ieee && fraction == 0 { f64::INFINITY } else { f64::NAN }
        } else {
            let significand = fraction + (u16::from(exponent > 0) << self.mantissa);
            f64::from(significand) * power_of_two(exponent.max(1) - self.bias - self.mantissa as i32)
        };
        if bits & self.sign_bit() == 0 { value } else { -value }
    }

    /// Rounds to nearest even. Past the range comes the largest value if `saturate`, else an infinity or NaN.
    pub(super) fn encode(self, value: f64, saturate: bool) -> u16 {
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        let nan = match self.specials {
            Specials::Ieee | Specials::Finite => sign | (self.sign_bit() - 1),
            Specials::UnsignedZero | Specials::None => self.sign_bit(),
        };
        if value.is_nan() {
            return nan;
        }
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(1 - self.bias, 512);
        let steps = (value.abs() / power_of_two(exponent - self.mantissa as i32)).round_ties_even();
        let magnitude = f64::from((exponent + self.bias - 1) << self.mantissa) + steps;
        match self.specials {
            Specials::UnsignedZero if magnitude == 0.0 => 0,
            _ if magnitude <= f64::from(self.largest_finite()) => sign | magnitude as u16,
            _ if saturate || self.specials == Specials::None => sign | self.largest_finite(),
            Specials::Ieee => sign | (self.largest_finite() + 1),
            _ => nan,
        }
    }
}

/// `float8e8m0` is an exponent alone.
pub(super) fn decode_exponent(bits: u8) -> f64 {
    if bits == u8::MAX { f64::NAN } else { power_of_two(i32::from(bits) - 127) }
}

/// Rounds up, as Cast does by default.
pub(super) fn encode_exponent(value: f64, saturate: bool) -> u8 {
    let exponent = value.abs().log2().ceil() + 127.0;
    if value.is_nan() || (exponent > 254.0 && !saturate) { u8::MAX } else { exponent.clamp(0.0, 254.0) as u8 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_survives_a_round_trip() {
        for &elem in ElemType::ALL {
            let Some(format) = Minifloat::of(elem) else { continue };
            for bits in (0..1u32 << elem.bits()).map(|bits| bits as u16) {
                let value = format.decode(bits);
                assert!(value.is_nan() || format.encode(value, false) == bits, "{elem} {bits:#x}");
            }
        }
    }

    #[test]
    fn overflow_saturates_only_on_request() {
        let format = Minifloat::of(ElemType::F8E4M3Fn).unwrap();
        assert_eq!(format.decode(format.encode(1e6, true)), 448.0);
        assert!(format.decode(format.encode(1e6, false)).is_nan());
        assert_eq!(format.decode(format.encode(17.0, false)), 16.0);
    }
}
