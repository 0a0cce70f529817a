use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use surgec_analysis::Target;

/// Whether rewrites may change how floats round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Float {
    /// Constants may be regrouped, where their sizes make that safe.
    #[default]
    Rounding,
    /// No rule that changes rounding fires.
    Exact,
}

impl Float {
    /// Reads a value as users type it, in any letter case.
    pub(super) fn read(value: &Value) -> Result<Self, &'static str> {
        let word = value.as_str().unwrap_or_default().trim().to_lowercase();
        serde_json::from_value(word.into()).or(Err(r#"`float` must be "rounding" or "exact""#))
    }
}

/// What holds for a whole run of a pipeline.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// Whether rewrites may change how floats round. A pass's own `float` option overrides it.
    pub float: Float,
    /// What the model is compiled for.
    pub target: Option<Arc<Target>>,
    /// The opset that the result must have.
    pub opset: Option<i64>,
    /// Nodes to leave as they are, by their own name or that of an output.
    pub protect: Vec<String>,
    /// Rules that must not fire.
    pub skipped_rules: Vec<String>,
    /// End the pipeline after the first run of this pass.
    pub stop_after: Option<String>,
    /// End the pipeline after this many rewrites, which lets a wrong one be found by bisection.
    pub rewrite_limit: Option<u64>,
}
