//! What is fuzzed, and what counts as a finding.

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use fastrand::Rng;
use surgec_analysis::Facts;
use surgec_backend_onnx::{to_bytes, to_text};
use surgec_frontend_onnx::{decode, parse};
use surgec_ir::Module;
use surgec_passes::{Manager, Pipeline, Registry, Verifier};

use crate::seeds::Seeds;
use crate::{bytes, structure};

/// Text shows a sparse tensor dense, so a model that claims more than this is not printed.
const PRINTED_BYTES: u64 = 1 << 20;

pub(crate) struct Target {
    pub(crate) name: &'static str,
    pub(crate) extension: &'static str,
    /// The cases of one child process, and of a run that has no time given.
    pub(crate) batch: u64,
    pub(crate) generate: fn(&Seeds, &mut Rng) -> Vec<u8>,
    /// Whether the input was accepted. An error is a finding.
    pub(crate) check: fn(&Judge, Vec<u8>, u64) -> anyhow::Result<bool>,
}

pub(crate) static TARGETS: [Target; 3] = [
    Target { name: "protobuf", extension: "onnx", batch: 2000, generate: bytes::protobuf, check: Judge::protobuf },
    Target { name: "text", extension: "onnxtxt", batch: 2000, generate: bytes::text, check: Judge::text },
    Target {
        name: "pipeline",
        extension: "onnx",
        batch: 200,
        generate: |seeds, rng| structure::model(seeds, rng).encode(),
        check: Judge::pipeline,
    },
];

pub(crate) struct Judge {
    registry: Registry,
    pipelines: [(&'static str, Pipeline); 4],
}

impl Judge {
    pub(crate) fn new() -> Self {
        let registry = surgec::standard_registry();
        let load = |name| (name, surgec::testing::load_pipeline(name, &registry).unwrap());
        Self { pipelines: ["simplify", "modernize", "tensorrt", "profile"].map(load), registry }
    }

    fn protobuf(&self, input: Vec<u8>, _: u64) -> anyhow::Result<bool> {
        let Ok(module) = decode(input.into()) else { return Ok(false) };
        verify(&module)?;
        write_and_read(&module).map(|()| true)
    }

    fn text(&self, input: Vec<u8>, _: u64) -> anyhow::Result<bool> {
        let Ok(module) = parse(&String::from_utf8_lossy(&input)) else { return Ok(false) };
        verify(&module)?;
        let mut tensors = module.values().filter_map(|value| module[value].constant());
        // The syntax cannot express everything, and printing says so.
        if let Some(Ok(text)) = tensors.all(|tensor| tensor.byte_len() <= PRINTED_BYTES).then(|| to_text(&module)) {
            verify(&parse(&text).context("the printed text does not parse")?)?;
        }
        write_and_read(&module).map(|()| true)
    }

    fn pipeline(&self, input: Vec<u8>, case: u64) -> anyhow::Result<bool> {
        let Ok(mut module) = decode(input.clone().into()) else { return Ok(false) };
        let (name, pipeline) = &self.pipelines[[0, 0, 0, 0, 0, 1, 2, 3][case as usize % 8]];
        let may_run = |_: &PathBuf| Facts::infer(&module, self.registry.operators()).faults().next().is_none();
        let folder = std::env::var_os("FUZZ_FOLDER").map(PathBuf::from).filter(may_run);
        let manager = Manager::new(pipeline, self.registry.operators());
        let outcome = manager.instrument(&mut Verifier::default()).run(&mut module).context(*name)?;
        outcome.report_fields().context(*name)?;
        write_and_read(&module).context(*name)?;
        if let Some(folder) = folder.filter(|_| outcome.rewrites() > 0) {
            std::fs::write(folder.join(format!("{case}.original.onnx")), input)?;
            std::fs::write(folder.join(format!("{case}.{name}.onnx")), to_bytes(&module)?)?;
        }
        Ok(true)
    }
}

fn verify(module: &Module) -> anyhow::Result<()> {
    surgec_ir::verify(module).map_err(|faults| anyhow!("the graph is broken: {}", faults.join("; ")))
}

fn write_and_read(module: &Module) -> anyhow::Result<()> {
    let written = to_bytes(module).context("the model cannot be written")?;
    let again = decode(written.into()).context("the output does not load")?;
    ensure!(again.node_count() >= module.node_count(), "the output has lost nodes");
    verify(&again)
}
