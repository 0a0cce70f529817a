//! The size of each format's block, and how one element is read from it.

use super::block::EncodedBlock;
use super::lattice;

pub(super) struct BlockFormat {
    pub(super) name: &'static str,
    pub(super) elements: usize,
    pub(super) bytes: usize,
    pub(super) element: fn(EncodedBlock, usize) -> f32,
}

const fn format(
    name: &'static str,
    elements: usize,
    bytes: usize,
    element: fn(EncodedBlock, usize) -> f32,
) -> BlockFormat {
    BlockFormat { name, elements, bytes, element }
}

pub(super) const FORMATS: &[BlockFormat] = &[
    format("q1_0", 128, 18, |b, at| if b.field(2, 1, at) == 0 { -b.half(0) } else { b.half(0) }),
    format("q2_0", 64, 18, |b, at| b.half(0) * centred(b.field(2, 2, at), 1)),
    format("q4_0", 32, 18, |b, at| b.half(0) * centred(b.plane(2, 4, 16, at), 8)),
    format("q4_1", 32, 20, |b, at| b.half(0) * b.plane(4, 4, 16, at) as f32 + b.half(2)),
    format("q5_0", 32, 22, |b, at| b.half(0) * centred(five_bits(b, 2, at), 16)),
    format("q5_1", 32, 24, |b, at| b.half(0) * five_bits(b, 4, at) as f32 + b.half(2)),
    format("q8_0", 32, 34, |b, at| b.half(0) * b.signed(2 + at)),
    format("q8_1", 32, 36, |b, at| b.half(0) * b.signed(4 + at)),
    format("q2_k", 256, 84, q2_k),
    format("q3_k", 256, 110, q3_k),
    format("q4_k", 256, 144, |b, at| affine_k(b, at, b.plane(16, 4, 32, at))),
    format("q5_k", 256, 176, |b, at| affine_k(b, at, b.plane(48, 4, 32, at) | b.plane(16, 1, 32, at) << 4)),
    format("q6_k", 256, 210, q6_k),
    format("q8_k", 256, 292, |b, at| b.float(0) * b.signed(4 + at)),
    format("iq1_s", 256, 50, lattice::iq1_s),
    format("iq1_m", 256, 56, lattice::iq1_m),
    format("iq2_xxs", 256, 66, lattice::iq2_xxs),
    format("iq2_xs", 256, 74, lattice::iq2_xs),
    format("iq2_s", 256, 82, lattice::iq2_s),
    format("iq3_xxs", 256, 98, lattice::iq3_xxs),
    format("iq3_s", 256, 110, lattice::iq3_s),
    format("iq4_nl", 32, 18, |b, at| b.half(0) * nonlinear(b.plane(2, 4, 16, at))),
    format("iq4_xs", 256, 136, iq4_xs),
    format("tq1_0", 256, 54, tq1_0),
    format("tq2_0", 256, 66, |b, at| b.half(64) * centred(b.plane(0, 2, 32, at), 1)),
    format("mxfp4", 32, 17, |b, at| libm::ldexpf(1.0, b.field(0, 8, 0) as i32 - 128) * doubled(b.plane(1, 4, 16, at))),
    format("nvfp4", 64, 36, nvfp4),
];

fn centred(code: usize, zero: usize) -> f32 {
    code as f32 - zero as f32
}

fn nonlinear(code: usize) -> f32 {
    [-127i8, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113][code].into()
}

/// Twice the value of a `float4e2m1`, with one zero.
fn doubled(code: usize) -> f32 {
    [0i8, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12][code].into()
}

fn five_bits(block: EncodedBlock, offset: usize, at: usize) -> usize {
    block.plane(offset + 4, 4, 16, at) | block.field(offset, 1, at) << 4
}

fn q2_k(block: EncodedBlock, at: usize) -> f32 {
    let [scale, minimum] = [0, 1].map(|nibble| block.field(at / 16, 4, nibble) as f32);
    block.half(80) * scale * block.plane(16, 2, 32, at) as f32 - block.half(82) * minimum
}

fn q3_k(block: EncodedBlock, at: usize) -> f32 {
    let scale = block.plane(96, 4, 8, at / 16) | block.plane(104, 2, 4, at / 16) << 4;
    block.half(108) * centred(scale, 32) * centred(block.plane(32, 2, 32, at) | block.plane(0, 1, 32, at) << 2, 4)
}

/// Eight groups with a 6-bit scale and minimum each. Those of the last four are split over two bytes.
fn affine_k(block: EncodedBlock, at: usize, code: usize) -> f32 {
    let [scale, minimum] = [0, 1].map(|which| match at / 32 {
        group @ 0..4 => block.bits(4 + 4 * which + group, 0, 6),
        group => block.field(8 + group, 4, which) | block.bits(4 * which + group, 6, 2) << 4,
    });
    block.half(0) * scale as f32 * code as f32 - block.half(2) * minimum as f32
}

fn q6_k(block: EncodedBlock, at: usize) -> f32 {
    let code = block.plane(0, 4, 64, at) | block.plane(128, 2, 32, at) << 4;
    block.half(208) * block.signed(192 + at / 16) * centred(code, 32)
}

fn iq4_xs(block: EncodedBlock, at: usize) -> f32 {
    let scale = block.field(4, 4, at / 32) | block.field(2, 2, at / 32) << 4;
    block.half(0) * centred(scale, 32) * nonlinear(block.plane(8, 4, 16, at))
}

/// Each byte is a base-3 fraction of up to five digits.
fn tq1_0(block: EncodedBlock, at: usize) -> f32 {
    let (offset, run, at) = match at {
        0..160 => (0, 32, at),
        160..240 => (32, 16, at - 160),
        _ => (48, 4, at - 240),
    };
    let shifted = block.field(offset, 8, at % run) * 3usize.pow((at / run) as u32) % 256;
    block.half(52) * centred(shifted * 3 / 256, 1)
}

fn nvfp4(block: EncodedBlock, at: usize) -> f32 {
    let exponent = block.bits(at / 16, 3, 4);
    let fraction = block.bits(at / 16, 0, 3);
    let significand = if block.0[at / 16] == 0x7f { 0 } else { fraction + 8 * exponent.min(1) };
    libm::ldexpf(significand as f32, exponent.max(1) as i32 - 11) * doubled(block.plane(4, 4, 8, at))
}
