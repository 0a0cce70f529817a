//! The table of `surgec compare --layers`.

use std::io::{Result, Write};

use surgec_analysis::LayerError;
use surgec_ir::Text;

use super::table;

/// Writes the first `limit` layers, and says how many are left out.
pub(crate) fn write_layers(layers: &[LayerError], limit: usize, out: &mut impl Write) -> Result<()> {
    if layers.is_empty() {
        return writeln!(out, "The models share no tensor by name.");
    }
    let shown = |text: &str| Text::from(text).to_string();
    let row = |layer: &LayerError| {
        let types = match layer.reference_type == layer.r#type {
            true => layer.r#type.into(),
            false => format!("{} to {}", layer.reference_type, layer.r#type),
        };
        [
            shown(&layer.name),
            shown(&layer.operator),
            types,
            format!("{:.1}x", layer.growth),
            format!("{:.1e}", layer.input_error),
            format!("{:.1e}", layer.error),
            format!("{:.1}", layer.snr_db),
            layer.difference.clone().unwrap_or_default(),
        ]
    };
    let headings = ["tensor", "operator", "type", ">growth", ">error before", ">error", ">SNR, dB", ""];
    table::write(out, headings, layers.iter().take(limit).map(row))?;
    if layers.len() > limit {
        writeln!(out, "and {} tensors where the error grows less; --report lists them all", layers.len() - limit)?;
    }
    writeln!(out)
}
