//! The arithmetic of quantization, on plain slices. It knows nothing of graphs, and is optimized in debug builds too.
//!
//! For an activation, a [`Distribution`] counts its values, and [`choose_ranges`] finds its range and the factors that
//! even out its channels. For a weight, [`Moments`] sums up the [`Patches`] that it multiplies, and [`round`] uses the
//! [`Feedback`] made of those to let each rounding error cancel earlier ones. [`fit_layer`] chooses among the ways to
//! round a weight whose input is quantized too.
//!
//! Results have the same bits at any number of threads.
//!
//! This crate is internal: any release may change it. Only what the `surgec` crate re-exports and documents is stable.

mod distribution;
mod feedback;
mod grid;
mod layer;
mod matrix;
mod moments;
pub mod packing;
mod patches;
mod ranges;
mod rounding;
mod scales;

pub use distribution::{ChannelErrors, Distribution};
pub use feedback::Feedback;
pub use grid::{Grid, Levels, Range};
pub use layer::{FittedLayer, LayerInput, fit_layer};
pub use matrix::{Matrix, Noise};
pub use moments::Moments;
pub use patches::{Patches, WindowAxis};
pub use ranges::{Activation, Choice, ChosenGrid, choose_ranges};
pub use rounding::{Format, Rounded, round, round_rows};
