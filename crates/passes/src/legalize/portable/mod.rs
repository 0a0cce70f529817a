//! Repairs for targets that have few operators, small windows and few axes, as most accelerators do.

mod arithmetic;
mod einsum;
mod large_windows;
mod movement;
mod ranks;
mod sampling;

pub(super) use ranks::is_seam;

use super::repair::Repair;

pub(super) fn repairs() -> Vec<Repair> {
    let families = [
        movement::repairs,
        arithmetic::repairs,
        large_windows::repairs,
        einsum::repairs,
        sampling::repairs,
        ranks::repairs,
    ];
    families.into_iter().flat_map(|repairs| repairs()).collect()
}
