//! The loops in which surgec's interpreter spends its time, on plain slices. They use the processor's widest vectors
//! and rayon's global pool, and are optimized in debug builds too.
//!
//! The order of each sum depends on the shapes alone, so results have the same bits at any number of threads.
//!
//! This crate is internal: any release may change it. Only what the `surgec` crate re-exports and documents is stable.

pub mod approximate;
mod convolution;
mod elementwise;
mod fourier;
mod packed;
mod phases;
mod product;
mod sliding;
mod threads;
mod tile;

pub use convolution::convolve;
pub use elementwise::{map, softmax};
pub use fourier::plan_fourier;
pub use packed::PackedColumns;
pub use phases::{Axis, Phases};
pub use product::{Right, add_product};
pub use rustfft::Fft;
pub use rustfft::num_complex::Complex64;
pub use sliding::{Fold, slide};
pub use threads::{for_each, set_threads};
