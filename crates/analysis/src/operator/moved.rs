//! Attributes that became inputs in a later opset.

/// An attribute that is an input from some opset on.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MovedAttribute {
    pub name: &'static str,
    /// The first opset in which it is an input.
    pub since: i64,
    /// Its position among the inputs.
    pub input: usize,
}

/// The attributes of an operator that became inputs, in the order of those inputs.
pub fn moved_attributes(kind: &str) -> impl Iterator<Item = MovedAttribute> + use<> {
    let (since, first, names): (i64, usize, &[&str]) = match kind {
        "Upsample" => (9, 1, &["scales"]),
        "Slice" => (10, 1, &["starts", "ends", "axes"]),
        "TopK" => (10, 1, &["k"]),
        "Clip" => (11, 1, &["min", "max"]),
        "Pad" => (11, 1, &["pads", "value"]),
        "Dropout" => (12, 1, &["ratio"]),
        "Squeeze" | "Unsqueeze" | "ReduceSum" => (13, 1, &["axes"]),
        "Split" => (13, 1, &["split"]),
        "DFT" => (20, 2, &["axis"]),
        _ if kind.starts_with("Reduce") => (18, 1, &["axes"]),
        _ => (0, 0, &[]),
    };
    names.iter().zip(first..).map(move |(name, input)| MovedAttribute { name, since, input })
}
