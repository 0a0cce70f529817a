//! Bounds on what a model may ask for. Each is far above what real models need.

/// Bodies within bodies, and calls within calls.
pub const NESTING: usize = 64;
/// Axes of one tensor.
pub const RANK: usize = 64;
/// Symbols and operations in one dim's formula. A larger formula becomes unknown.
pub const FORMULA_SIZE: u32 = 96;
/// The largest size that a dynamic axis is taken to have.
pub const DYNAMIC_DIM: i64 = i32::MAX as i64;
