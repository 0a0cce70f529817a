//! The HTML report: one offline page whose scripts draw the JSON report and the graph.
//!
//! To add a section, write a script in `sections/` that calls `section` (see `page.js`), and list it here. A field of
//! the report that no section claims is shown plainly.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};
use surgec_ir::Module;
use surgec_passes::profiling::Outline;
use surgec_passes::{Examples, Partition, Registry};

/// The helpers, then the sections in the page's order, then what needs all sections.
const SCRIPTS: &[&str] = &[
    include_str!("page.js"),
    include_str!("units.js"),
    include_str!("formula.js"),
    include_str!("graph/model.js"),
    include_str!("sizes.js"),
    include_str!("vendor/dagre.min.js"),
    include_str!("graph/picture.js"),
    include_str!("graph/colours.js"),
    include_str!("table.js"),
    include_str!("plot.js"),
    include_str!("plain.js"),
    include_str!("lifetimes.js"),
    include_str!("sections/overview.js"),
    include_str!("sections/verdict.js"),
    include_str!("sections/comparison.js"),
    include_str!("sections/parts.js"),
    include_str!("sections/precision.js"),
    include_str!("sections/quantization.js"),
    include_str!("sections/memory.js"),
    include_str!("sections/groups.js"),
    include_str!("sections/nodes.js"),
    include_str!("sections/passes.js"),
    include_str!("sections/rest.js"),
    include_str!("graph/panel.js"),
];

/// What the page shows besides the JSON report.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) module: &'a Module,
    pub(crate) registry: &'a Registry,
    pub(crate) partition: Option<&'a Partition>,
    pub(crate) examples: Option<&'a Examples>,
}

/// What each pass and rule does, and an example of each rule that fired.
#[derive(Serialize)]
struct Rewrites<'a> {
    passes: BTreeMap<&'static str, &'static str>,
    rules: BTreeMap<&'static str, &'static str>,
    examples: Option<&'a Examples>,
}

impl<'a> Rewrites<'a> {
    fn of(subject: Subject<'a>) -> Self {
        let passes = subject.registry.passes();
        let rules = passes.iter().flat_map(|pass| pass.rules()).map(|rule| (rule.name(), rule.summary()));
        let has_fired = |rule: &str| subject.examples.is_some_and(|examples| examples.has(rule));
        Self {
            passes: passes.iter().map(|pass| (pass.name(), pass.description())).collect(),
            rules: rules.filter(|(rule, _)| has_fired(rule)).collect(),
            examples: subject.examples,
        }
    }
}

pub(crate) fn write(model: &Path, report: &impl Serialize, subject: Subject, out: &mut impl Write) -> io::Result<()> {
    let name = model.file_name().unwrap_or_default().to_string_lossy();
    write!(out, include_str!("page.html"), name = quick_xml::escape::escape(name), style = include_str!("style.css"))?;
    write_data("report", report, out)?;
    write_data("graph", &Outline::of(subject.module, subject.registry.operators(), subject.partition), out)?;
    write_data("rewrites", &Rewrites::of(subject), out)?;
    SCRIPTS.iter().try_for_each(|script| writeln!(out, "<script>{script}</script>"))?;
    writeln!(out, "</body>\n</html>")
}

fn write_data(name: &str, data: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
    write!(out, r#"<script id="{name}-data" type="application/json">"#)?;
    data.serialize(&mut Serializer::with_formatter(&mut *out, WithinScript))?;
    writeln!(out, "</script>")
}

/// Compact JSON without a `<`, so that no name can end the element that holds it.
struct WithinScript;

impl Formatter for WithinScript {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        for (index, piece) in fragment.split('<').enumerate() {
            if index > 0 {
                out.write_all(br"\u003c")?;
            }
            out.write_all(piece.as_bytes())?;
        }
        Ok(())
    }
}
