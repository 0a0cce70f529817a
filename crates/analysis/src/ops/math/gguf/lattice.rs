//! The `iq` formats, which pick each 4 or 8 elements from a codebook.

use half::f16;

use super::block::EncodedBlock;
use super::codebooks::{Codebook, IQ1_S, IQ2_S, IQ2_XS, IQ2_XXS, IQ3_S, IQ3_XXS};

/// Element `at` of the block, which is in this row of the codebook.
fn look_up(book: &Codebook, row: usize, at: usize) -> f32 {
    let bit = (row * book.width + at % book.width) * book.bits;
    let digit = char::from(book.digits[bit / 4]).to_digit(16).unwrap_or(0) as usize;
    book.levels[digit >> (bit % 4) & ((1 << book.bits) - 1)].into()
}

fn sign(negative: usize) -> f32 {
    if negative == 0 { 1.0 } else { -1.0 }
}

/// Seven signs are stored, and the eighth makes the number of negative ones even.
fn even_sign(signs: usize, at: usize) -> f32 {
    sign(if at % 8 == 7 { signs.count_ones() as usize } else { signs >> (at % 8) } & 1)
}

fn scale(block: EncodedBlock, code: usize, unit: f32) -> f32 {
    block.half(0) * (0.5 + code as f32) * unit
}

pub(super) fn iq2_xxs(block: EncodedBlock, at: usize) -> f32 {
    let group = 2 + at / 32 * 8;
    let lane = at / 8 % 4;
    let level = look_up(&IQ2_XXS, block.field(group, 8, lane), at);
    scale(block, block.bits(group + 4, 28, 4), 0.25) * level * even_sign(block.field(group + 4, 7, lane), at)
}

pub(super) fn iq2_xs(block: EncodedBlock, at: usize) -> f32 {
    let word = block.field(2, 16, at / 8);
    scale(block, block.field(66, 4, at / 16), 0.25) * look_up(&IQ2_XS, word & 511, at) * even_sign(word >> 9, at)
}

pub(super) fn iq2_s(block: EncodedBlock, at: usize) -> f32 {
    let row = block.field(2, 8, at / 8) | block.field(66, 2, at / 8) << 8;
    scale(block, block.field(74, 4, at / 16), 0.25) * look_up(&IQ2_S, row, at) * sign(block.field(34, 1, at))
}

pub(super) fn iq3_xxs(block: EncodedBlock, at: usize) -> f32 {
    let group = 66 + at / 32 * 4;
    let level = look_up(&IQ3_XXS, block.field(2, 8, at / 4), at);
    scale(block, block.bits(group, 28, 4), 0.5) * level * even_sign(block.field(group, 7, at / 8 % 4), at)
}

pub(super) fn iq3_s(block: EncodedBlock, at: usize) -> f32 {
    let row = block.field(2, 8, at / 4) | block.field(66, 1, at / 4) << 8;
    scale(block, block.field(106, 4, at / 32), 2.0) * look_up(&IQ3_S, row, at) * sign(block.field(74, 1, at))
}

fn shifted_level(row: usize, downward: usize, at: usize) -> f32 {
    look_up(&IQ1_S, row, at) + 0.125 * sign(downward)
}

pub(super) fn iq1_s(block: EncodedBlock, at: usize) -> f32 {
    let group = 34 + at / 32 * 2;
    let row = block.field(2, 8, at / 8) | block.field(group, 3, at / 8 % 4) << 8;
    scale(block, block.bits(group, 12, 3), 2.0) * shifted_level(row, block.bits(group, 15, 1), at)
}

/// The block's own scale is spread over the top bits of the four words of group scales.
pub(super) fn iq1_m(block: EncodedBlock, at: usize) -> f32 {
    let spread: usize = (0..4).map(|word| block.bits(48 + 2 * word, 12, 4) << (4 * word)).sum();
    let high = block.field(32, 4, at / 8);
    let code = block.field(48 + at / 64 * 2, 3, at / 16 % 4);
    let level = shifted_level(block.field(0, 8, at / 8) | (high & 7) << 8, high >> 3, at);
    f32::from(f16::from_bits(spread as u16)) * (2 * code + 1) as f32 * level
}
