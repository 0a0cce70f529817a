//! Logs and errors on standard error, and the trace file.

use std::io::{IsTerminal, Write};
use std::path::Path;

use anyhow::Context;
use surgec_passes::Registry;
use tracing_chrome::{ChromeLayerBuilder, EventOrSpan, FlushGuard};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

/// `RUST_LOG`, in which the name of a pass stands for that pass's span.
fn directives(verbosity: u8, registry: &Registry) -> String {
    let level = ["warn", "info", "debug", "trace"][usize::from(verbosity).min(3)];
    let from_user = std::env::var("RUST_LOG").unwrap_or_default();
    let translated = from_user.split(',').map(str::trim).filter(|directive| !directive.is_empty()).map(|directive| {
        let (name, level) = directive.split_once('=').unwrap_or((directive, "trace"));
        registry.pass(name).map_or(directive.to_owned(), |pass| format!("[pass{{name={}}}]={level}", pass.name()))
    });
    // egg reports every iteration of every e-graph.
    [level.to_owned(), "egg=off".into()].into_iter().chain(translated).collect::<Vec<_>>().join(",")
}

/// Starts logging. The trace file is complete when the guard is dropped.
pub(crate) fn start(verbosity: u8, trace: Option<&Path>, registry: &Registry) -> anyhow::Result<Option<FlushGuard>> {
    let log = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .without_time()
        .log_internal_errors(false)
        .with_filter(EnvFilter::new(directives(verbosity, registry)));
    let create = |path: &Path| std::fs::File::create(path).with_context(|| format!("cannot write {}", path.display()));
    let (timeline, guard) = trace
        .map(create)
        .transpose()?
        .map(|file| {
            let name = Box::new(|item: &EventOrSpan<_>| match item {
                EventOrSpan::Span(span) => {
                    span.extensions().get::<PassName>().map_or(span.name().into(), |name| name.0.clone())
                }
                EventOrSpan::Event(event) => event.metadata().name().into(),
            });
            let (layer, guard) = ChromeLayerBuilder::new().writer(file).name_fn(name).include_locations(false).build();
            let coarse = filter_fn(|item| item.is_span() && *item.level() <= tracing::Level::DEBUG);
            (NamePasses.and_then(layer).with_filter(coarse.with_max_level_hint(tracing::Level::DEBUG)), guard)
        })
        .unzip();
    // A program that embeds surgec may have its own subscriber.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(log).with(timeline));
    Ok(guard)
}

/// The `name` field of a span, so that a trace shows `saturate` and not `pass`.
struct PassName(String);

struct NamePasses;

impl<S: tracing::Subscriber + for<'a> tracing_subscriber::registry::LookupSpan<'a>> tracing_subscriber::Layer<S>
    for NamePasses
{
    fn on_new_span(
        &self,
        fields: &tracing::span::Attributes,
        id: &tracing::Id,
        cx: tracing_subscriber::layer::Context<S>,
    ) {
        fields.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            if let Some(span) = cx.span(id).filter(|_| field.name() == "name") {
                span.extensions_mut().replace(PassName(format!("{value:?}")));
            }
        });
    }
}

pub(crate) fn report_failure(error: &anyhow::Error) {
    let _ = writeln!(std::io::stderr(), "error: {error:#}");
}
