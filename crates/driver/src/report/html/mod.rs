//! The HTML report: one offline page whose scripts draw the JSON report.
//!
//! To add a section, write a script in `sections/` that calls `section` (see `page.js`), and list it here.

use std::path::Path;

use minijinja::{Environment, context};
use serde_json::{Map, Value};

/// The helpers, then the sections in the page's order.
const SCRIPTS: &[&str] = &[
    include_str!("page.js"),
    include_str!("table.js"),
    include_str!("plot.js"),
    include_str!("sections/overview.js"),
    include_str!("sections/comparison.js"),
    include_str!("sections/parts.js"),
    include_str!("sections/memory.js"),
    include_str!("sections/groups.js"),
    include_str!("sections/nodes.js"),
    include_str!("sections/passes.js"),
];

pub(crate) fn render(model: &Path, report: &Map<String, Value>) -> Result<String, minijinja::Error> {
    let name = model.file_name().unwrap_or_default().to_string_lossy();
    let values = context! { name, report, style => include_str!("style.css"), scripts => SCRIPTS };
    // The template's name turns on escaping for HTML.
    Environment::new().render_named_str("page.html", include_str!("page.html"), values)
}
