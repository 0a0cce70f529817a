//! A case as files, for ONNX Runtime or for a closer look.

use std::path::Path;

use serde_json::{Map, Value, json};
use surgec_ir::{Array, Module};

use crate::expectation::{Expectation, values};
use crate::generate::Case;

pub(crate) fn model(folder: &Path, seed: u64, label: &str, module: &Module) {
    surgec_backend_onnx::save(module, &folder.join(format!("{seed}.{label}.onnx"))).unwrap();
}

fn tensor(array: &Array) -> Value {
    json!({"type": array.elem().code(), "shape": array.shape(), "values": values(array)})
}

/// Writes `SEED.original.onnx`, and `SEED.json` with the inputs and outputs of each sample, the `slacks` of each
/// output's elements, and the largest of those as its `slack`.
pub(crate) fn case(folder: &Path, seed: u64, case: &Case, expected: &[Expectation]) {
    let module = &case.module;
    let samples = case.samples.iter().zip(expected).map(|(sample, Expectation { outputs, .. })| {
        let names = module[module.main()].inputs().iter().map(|input| module[input.value].name().to_string());
        let inputs: Map<_, _> =
            names.zip(sample.inputs.iter().flatten().filter_map(|input| input.as_array().map(tensor))).collect();
        let finite = |slacks: &[f64]| slacks.iter().map(|slack| slack.min(f64::MAX)).collect();
        let slacks: Vec<Vec<f64>> = outputs.iter().map(|output| finite(&output.slacks)).collect();
        let slack: Vec<f64> = slacks.iter().map(|slacks| slacks.iter().copied().fold(0.0, f64::max)).collect();
        let outputs: Value = outputs.iter().map(|output| tensor(&output.array)).collect();
        json!({"inputs": inputs, "outputs": outputs, "slack": slack, "slacks": slacks})
    });
    std::fs::create_dir_all(folder).unwrap();
    std::fs::write(folder.join(format!("{seed}.json")), samples.collect::<Value>().to_string()).unwrap();
    model(folder, seed, "original", module);
}

/// Writes the originals alone, for `tests/tensorrt/sweep.py`.
#[test]
#[ignore = "it only writes files"]
fn originals() {
    let folder = std::env::var_os("RANDOM_GRAPHS_FOLDER").expect("RANDOM_GRAPHS_FOLDER names the folder");
    let first = crate::setting("RANDOM_GRAPHS_SEED", 0);
    for seed in first..first + crate::setting("RANDOM_GRAPHS_COUNT", crate::DEFAULT_COUNT) {
        let drawn = crate::generate::generate(seed);
        let expected: Result<Vec<_>, _> =
            drawn.samples.iter().map(|sample| crate::expectation::expect(&drawn, sample)).collect();
        case(Path::new(&folder), seed, &drawn, &expected.unwrap());
    }
}
