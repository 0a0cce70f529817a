//! What a model costs: arithmetic, weights and bytes, as numbers or as formulas of the inputs' dims.

mod amount;
mod figure;
mod fusion;
mod meter;
mod sizes;
mod sum;
mod traffic;
mod work;

pub use amount::Amount;
pub(crate) use amount::RunningTotal;
pub use figure::Figure;
pub use fusion::FusionGroup;
pub(crate) use fusion::works_per_element;
pub use meter::Meter;
pub use sizes::{Weight, bytes_of};
pub use traffic::Traffic;
pub use work::Work;
