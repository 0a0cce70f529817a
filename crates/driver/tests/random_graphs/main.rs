//! A seeded property test. On random graphs, `simplify` and `modernize` must keep the results at several sizes,
//! element by element. A tensor that keeps its name must keep its values, inference must be right before and after, and
//! a second run must change nothing. Graphs with a MaxPool also go through its repair.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `RANDOM_GRAPHS_COUNT` | How many graphs | 200 |
//! | `RANDOM_GRAPHS_SEED` | The seed of the first; each further one has the next | 0 |
//! | `RANDOM_GRAPHS_FOLDER` | Where to write each model, its results and its samples | nowhere |
//! | `RANDOM_GRAPHS_BINARY` | Another build of surgec to test, such as an older one | this code |

mod builder;
mod constants;
mod expectation;
mod export;
mod generate;
mod inference;
mod motifs;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::Command;

use surgec_analysis::{Facts, standard_operators};
use surgec_ir::{Array, Module, Text, ValueId};
use surgec_passes::{Manager, Outcome, Pipeline, Timing, Verifier, core_registry};

use expectation::Expectation;
use generate::{Case, Sample};

const POOLS: &str = "pools";
/// A label, and what `-p` would take.
const PIPELINES: [(&str, &str); 3] = [
    ("simplify", "simplify"),
    ("modernize", "modernize"),
    (POOLS, concat!(env!("CARGO_MANIFEST_DIR"), "/tests/random_graphs/pools.json")),
];
const DEFAULT_COUNT: u64 = 200;
/// A run of the default length must make this many different rules fire, or the graphs have become too dull.
const LEAST_RULES: usize = 80;
/// Failures that are printed with their models. The others get a line each.
const SHOWN: usize = 3;

struct Tester {
    pipelines: [Pipeline; PIPELINES.len()],
    folder: Option<PathBuf>,
    binary: Option<PathBuf>,
    fired: BTreeSet<&'static str>,
}

/// The module as a user would get it from a file.
fn reloaded(module: &Module) -> Result<Module, String> {
    let bytes = surgec_backend_onnx::to_bytes(module).map_err(|cause| format!("it cannot be written: {cause}"))?;
    surgec_frontend_onnx::decode(bytes.into()).map_err(|cause| format!("it cannot be read back: {cause}"))
}

fn text(module: &Module) -> String {
    surgec_backend_onnx::to_text(module).unwrap_or_else(|cause| cause.to_string())
}

/// Gives each reader a nameless constant of its own. A file repeats some constants in each body, and which of them
/// survives being merged again decides a name and an order, but nothing else.
fn anonymous(mut module: Module) -> Module {
    for node in module.walk(module.main()) {
        for (index, input) in module[node].inputs().to_vec().into_iter().enumerate() {
            if let Some(tensor) = input.and_then(|input| module[input].constant().cloned()) {
                let own = module.add_constant("", tensor);
                module.set_input(node, index, Some(own)).unwrap();
            }
        }
    }
    let is_dead = |&value: &ValueId| module[value].constant().is_some() && module[value].uses().is_empty();
    for value in module.values().filter(is_dead).collect::<Vec<_>>() {
        module.rename_value(value, "");
    }
    module
}

/// Gives the result of at most `limit` rewrites, and the rules that fired.
fn compile(pipeline: &Pipeline, module: &Module, limit: u64) -> Result<(Module, Outcome, Vec<&'static str>), String> {
    let (mut module, mut verifier, mut timing) = (module.clone(), Verifier::default(), Timing::default());
    let manager = Manager::new(pipeline, standard_operators()).rewrite_limit(limit);
    let outcome = manager
        .instrument(&mut verifier)
        .instrument(&mut timing)
        .run(&mut module)
        .map_err(|cause| cause.to_string())?;
    Ok((reloaded(&module)?, outcome, timing.records().iter().flat_map(|record| record.rules.keys().copied()).collect()))
}

fn compile_with(binary: &Path, pipeline: &str, module: &Module) -> Result<Module, String> {
    let folder = tempfile::tempdir().unwrap();
    let (source, target) = (folder.path().join("in.onnx"), folder.path().join("out.onnx"));
    surgec_backend_onnx::save(module, &source).unwrap();
    let done = Command::new(binary).args(["-p", pipeline, "-o"]).args([&target, &source]).output().unwrap();
    let bytes = std::fs::read(target).map_err(|_| String::from_utf8_lossy(&done.stderr).into_owned())?;
    surgec_frontend_onnx::decode(bytes.into()).map_err(|cause| format!("it cannot be read back: {cause}"))
}

fn check_sample(module: &Module, facts: &Facts, sample: &Sample, expected: &Expectation) -> Result<(), String> {
    let check_name = |name: &Text, array: &Array| {
        let fault = expected.tensors.get(name)?.check(array).err()?;
        Some(format!("{name} keeps its name, but {fault}"))
    };
    let mut misnamed = expectation::constants(module).find_map(|(name, array)| check_name(name, &array));
    let mut inspect = |value: ValueId, array: &Array| {
        if misnamed.is_none() && module.graph_of(value) == Some(module.main()) {
            misnamed = check_name(module[value].name(), array);
        }
    };
    let outputs = inference::run_checking(module, facts, sample, &mut inspect)?;
    assert_eq!(outputs.len(), expected.outputs.len());
    for (index, (wanted, got)) in expected.outputs.iter().zip(&outputs).enumerate() {
        wanted.check(got).map_err(|how| format!("y{index} {how}"))?;
    }
    misnamed.map_or(Ok(()), Err)
}

/// Whether a pool reads an empty signal or image. Runtimes refuse that, so its repair may give anything.
fn pools_nothing(original: &Module, expected: &Expectation) -> bool {
    let inputs = original.walk_only(|op| op.kind() == "MaxPool").into_iter().filter_map(|pool| original[pool].input(0));
    let mut tensors = inputs.filter_map(|input| expected.tensors.get(original[input].name()));
    tensors.any(|tensor| tensor.array.shape()[2..].contains(&0))
}

fn check_results(module: &Module, case: &Case, expected: &[Expectation]) -> Result<(), String> {
    let facts = Facts::infer(module, standard_operators());
    let is_repaired = module.walk_only(|op| op.kind() == "MaxPool").is_empty();
    let samples = case.samples.iter().zip(expected);
    samples.filter(|(_, expected)| !(is_repaired && pools_nothing(&case.module, expected))).try_for_each(
        |(sample, expected)| {
            check_sample(module, &facts, sample, expected).map_err(|fault| format!("{fault}, at {:?}", sample.dims))
        },
    )
}

/// The first rewrite after which the results are wrong.
fn blame(pipeline: &Pipeline, case: &Case, expected: &[Expectation], rewrites: u64) -> String {
    let wrong = (1..=rewrites).find_map(|limit| {
        let (module, outcome, _) = compile(pipeline, &case.module, limit).ok()?;
        check_results(&module, case, expected).err().and(outcome.last_rewrite().map(String::from))
    });
    wrong.unwrap_or("no single rewrite".into())
}

impl Tester {
    fn new() -> Self {
        let registry = core_registry();
        let pipelines = PIPELINES.map(|(_, source)| surgec::testing::load_pipeline(source, &registry).unwrap());
        let [folder, binary] =
            ["RANDOM_GRAPHS_FOLDER", "RANDOM_GRAPHS_BINARY"].map(|name| std::env::var_os(name).map(PathBuf::from));
        Self { pipelines, folder, binary, fired: BTreeSet::new() }
    }

    /// The first line of a failure says what is wrong.
    fn check(&mut self, seed: u64, case: &Case) -> Result<(), String> {
        let expected =
            case.samples.iter().map(|sample| expectation::expect(case, sample)).collect::<Result<Vec<_>, _>>()?;
        self.folder.iter().for_each(|folder| export::case(folder, seed, case, &expected));
        check_results(&case.module, case, &expected).map_err(|fault| format!("in the original, {fault}"))?;
        let has_pool = !case.module.walk_only(|op| op.kind() == "MaxPool").is_empty();
        let pipelines = PIPELINES.into_iter().zip(&self.pipelines).filter(|((name, _), _)| has_pool || *name != POOLS);
        if let Some(binary) = &self.binary {
            let faults = pipelines.filter_map(|((name, source), _)| {
                let checked = compile_with(binary, source, &case.module).and_then(|result| {
                    self.folder.iter().for_each(|folder| export::model(folder, seed, name, &result));
                    check_results(&result, case, &expected)
                });
                Some(format!("{name}: {}", checked.err()?))
            });
            let faults: Vec<String> = faults.collect();
            return if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) };
        }
        for ((name, _), pipeline) in pipelines {
            let (once, outcome, fired) =
                compile(pipeline, &case.module, u64::MAX).map_err(|fault| format!("{name}: {fault}"))?;
            self.fired.extend(fired);
            self.folder.iter().for_each(|folder| export::model(folder, seed, name, &once));
            if let Err(fault) = check_results(&once, case, &expected) {
                let culprit = blame(pipeline, case, &expected, outcome.rewrites());
                return Err(format!("{name}: after {culprit}, {fault}\nThe result:\n{}", text(&once)));
            }
            if name == POOLS {
                continue;
            }
            let (twice, _, fired) =
                compile(pipeline, &once, u64::MAX).map_err(|fault| format!("{name}, run again: {fault}"))?;
            // The node that held the opset back may be gone now.
            if fired.contains(&"convert-opset") {
                check_results(&twice, case, &expected).map_err(|fault| format!("{name}, run again: {fault}"))?;
                continue;
            }
            let (once, twice) = (text(&anonymous(once)), text(&anonymous(twice)));
            if once != twice {
                let diff = similar::TextDiff::from_lines(&once, &twice).unified_diff().to_string();
                return Err(format!("{name}: a second run changes the model, by {fired:?}\n{diff}"));
            }
        }
        Ok(())
    }

    fn failure(&mut self, seed: u64) -> Option<String> {
        let attempt = AssertUnwindSafe(|| {
            let case = generate::generate(seed);
            let case = Case { module: reloaded(&case.module).unwrap(), ..case };
            self.check(seed, &case).err().map(|fault| format!("{fault}\nThe original:\n{}", text(&case.module)))
        });
        catch_unwind(attempt).unwrap_or(Some("it panics".into()))
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.trim().parse().unwrap_or_else(|_| panic!("{name} is no number")))
}

#[test]
fn pipelines_keep_the_results_of_random_graphs() {
    let (count, first) = (setting("RANDOM_GRAPHS_COUNT", DEFAULT_COUNT), setting("RANDOM_GRAPHS_SEED", 0));
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let work = |thread: usize| {
        let (mut tester, seeds) = (Tester::new(), (first..first + count).skip(thread).step_by(threads));
        (seeds.filter_map(|seed| Some((seed, tester.failure(seed)?))).collect::<Vec<_>>(), tester.fired)
    };
    let (mut failures, mut fired) = (Vec::new(), BTreeSet::new());
    std::thread::scope(|scope| {
        for worker in (0..threads).map(|thread| scope.spawn(move || work(thread))).collect::<Vec<_>>() {
            let (own_failures, own_fired) = worker.join().unwrap();
            failures.extend(own_failures);
            fired.extend(own_fired);
        }
    });
    failures.sort();
    for (index, (seed, fault)) in failures.iter().enumerate() {
        println!("seed {seed}: {}", if index < SHOWN { fault } else { fault.lines().next().unwrap_or_default() });
    }
    println!("{} of {count} graphs failed. {} rules fired: {fired:?}", failures.len(), fired.len());
    assert!(failures.is_empty(), "RANDOM_GRAPHS_SEED={} RANDOM_GRAPHS_COUNT=1 repeats the first", failures[0].0);
    assert!(count < DEFAULT_COUNT || std::env::var_os("RANDOM_GRAPHS_BINARY").is_some() || fired.len() >= LEAST_RULES);
}
