use serde::Serialize;

/// How far a pass may change what a model computes. `--verify` takes its tolerance from this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Effect {
    /// It only reports, or writes annotations.
    Annotates,
    /// The results keep every bit.
    Exact,
    /// Floats may round differently.
    Rounding,
    /// It gives up accuracy on purpose.
    Lossy,
    /// It changes what the model computes, or its inputs and outputs.
    Meaning,
}
