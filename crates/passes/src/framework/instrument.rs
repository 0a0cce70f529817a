//! Hooks around each pass, and the instruments that need no file.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use serde::Serialize;
use surgec_ir::Module;

use super::effect::Effect;

/// One run of one pass.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PassRun {
    pub name: &'static str,
    pub effect: Effect,
    /// How many passes ran before it.
    pub index: usize,
    /// Whether it edited the graph; false before it has run.
    pub changed: bool,
    /// How often each rule fired; empty before it has run.
    pub fired: BTreeMap<&'static str, u64>,
    /// How many rewrites the pipeline had made before and after it. `fired` may sum to more, since one rewrite of
    /// `saturate` applies several laws.
    pub rewrites: Range<u64>,
}

/// Watches a pipeline. `after` hooks run in reverse order, so the last instrument is closest to the pass. An error
/// from a hook ends the run.
pub trait Instrument {
    /// Called before each pass.
    fn before(&mut self, _run: &PassRun, _module: &Module) -> anyhow::Result<()> {
        Ok(())
    }

    /// Called after each pass that succeeded.
    fn after(&mut self, _run: &PassRun, _module: &Module) -> anyhow::Result<()> {
        Ok(())
    }
}

/// What [`Timing`] notes of one run of a pass.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PassRecord {
    pub name: &'static str,
    pub seconds: f64,
    pub nodes_before: usize,
    pub nodes_after: usize,
    /// How often each rule fired.
    pub rules: BTreeMap<&'static str, u64>,
}

/// Times each pass and counts the nodes around it.
#[derive(Debug, Default)]
pub struct Timing {
    started: Option<(Instant, usize)>,
    records: Vec<PassRecord>,
}

impl Timing {
    /// One record for each run of a pass.
    pub fn records(&self) -> &[PassRecord] {
        &self.records
    }
}

impl Instrument for Timing {
    fn before(&mut self, _: &PassRun, module: &Module) -> anyhow::Result<()> {
        self.started = Some((Instant::now(), module.node_count()));
        Ok(())
    }

    fn after(&mut self, run: &PassRun, module: &Module) -> anyhow::Result<()> {
        self.records.extend(self.started.take().map(|(start, nodes_before)| PassRecord {
            name: run.name,
            seconds: start.elapsed().as_secs_f64(),
            nodes_before,
            nodes_after: module.node_count(),
            rules: run.fired.clone(),
        }));
        Ok(())
    }
}

/// Puts each pass in a `tracing` span, `pass{name=...}`.
#[derive(Debug, Default)]
pub struct Spans(Option<tracing::span::EnteredSpan>);

impl Instrument for Spans {
    fn before(&mut self, run: &PassRun, _: &Module) -> anyhow::Result<()> {
        self.0 = Some(tracing::info_span!("pass", name = %run.name).entered());
        Ok(())
    }

    fn after(&mut self, _: &PassRun, module: &Module) -> anyhow::Result<()> {
        tracing::info!("{} nodes", module.node_count());
        self.0 = None;
        Ok(())
    }
}

/// Checks the IR's invariants after each pass that edited the graph.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Verifier;

impl Instrument for Verifier {
    fn after(&mut self, run: &PassRun, module: &Module) -> anyhow::Result<()> {
        let verdict = if run.changed { surgec_ir::verify(module) } else { Ok(()) };
        verdict.map_err(|faults| anyhow::anyhow!("the graph is broken: {}", faults.join("; ")))
    }
}
