//! Bounds on what a model may ask for. Each is far above what real models need.

/// Bodies within bodies, and calls within calls.
pub const NESTING: usize = 64;
/// Attributes of one node or function, and bodies of one node. They are searched one by one.
pub const ATTRIBUTES: usize = 1024;
/// Axes of one tensor.
pub const RANK: usize = 64;
/// The product of the static dims of a node's output, other than 0. Rules can add and multiply dims below it.
pub const ELEMENTS: i64 = 1 << 56;
/// Elements of a sparse constant that passes may read. A small file can claim any size for one.
pub const SPARSE_ELEMENTS: usize = 1 << 16;
/// Symbols and operations in one dim's formula. A larger formula becomes unknown.
pub const FORMULA_SIZE: u32 = 96;
/// The largest size that a dynamic axis is taken to have.
pub const DYNAMIC_DIM: i64 = i32::MAX as i64;

/// Whether the system grants the memory for that many elements. An allocation that fails later would abort the process.
pub fn is_at_hand(elements: usize) -> bool {
    elements < 1 << 22 || std::hint::black_box(&mut Vec::<u64>::new()).try_reserve_exact(elements).is_ok()
}
