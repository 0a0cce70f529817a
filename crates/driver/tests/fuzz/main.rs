//! A seeded mutation fuzzer for the protobuf importer, the text parser and the pipelines.
//!
//! `cargo test` runs a few fixed cases of each. For a long run: `FUZZ_SECONDS=1200 cargo test --profile fuzz --test fuzz`.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `FUZZ_SECONDS` | Run for this long, in place of the fixed count |
//! | `FUZZ_SEED` | A number that chooses the cases; 0 if unset |
//! | `FUZZ_MODELS` | A folder of small models to mutate, in place of `tests/filetests` |
//! | `FUZZ_FOLDER` | Where `pipeline` keeps each model that may run and that changed, with its result |
//!
//! Cases run in child processes with capped memory and CPU time, so a hang or an abort is a finding like any other.
//! The first input of each kind of finding is saved under `target/tmp/fuzz`.

mod bytes;
mod seeds;
mod structure;
mod targets;
mod values;
mod wire;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use libtest_mimic::{Arguments, Failed, Trial};

use seeds::Seeds;
use targets::{Judge, TARGETS, Target};

/// Tells a child what to run: the target, the first case, and the case after the last.
const BATCH_VARIABLE: &str = "FUZZ_BATCH";
/// 1 GiB of address space and a minute of CPU time for each batch.
const CAPPED: &str = r#"ulimit -v 1048576; ulimit -t 60; exec "$0""#;
const PASSED: &str = "passed";
const REFUSED: &str = "refused";

fn main() -> ExitCode {
    if let Ok(batch) = std::env::var(BATCH_VARIABLE) {
        let numbers: Vec<u64> = batch.split(' ').map(|number| number.parse().unwrap()).collect();
        run_batch(&TARGETS[numbers[0] as usize], numbers[1]..numbers[2]);
        return ExitCode::SUCCESS;
    }
    let trials = TARGETS.iter().enumerate().map(|(index, target)| Trial::test(target.name, move || supervise(index)));
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

fn input(target: &Target, seeds: &Seeds, case: u64) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(number("FUZZ_SEED").unwrap_or(0) << 40 | case).fork();
    (target.generate)(seeds, &mut rng)
}

/// Prints one line for each case: its verdict.
fn run_batch(target: &Target, cases: std::ops::Range<u64>) {
    static PANIC: Mutex<Option<String>> = Mutex::new(None);
    std::panic::set_hook(Box::new(|panic| *PANIC.lock().unwrap() = Some(panic.to_string())));
    let (seeds, judge) = (Seeds::find(), Judge::new());
    for case in cases {
        let verdict = catch_unwind(AssertUnwindSafe(|| (target.check)(&judge, input(target, &seeds, case), case)));
        // The hook also sees the panics that the manager turns into errors.
        let line =
            match PANIC.lock().unwrap().take().map_or_else(|| verdict.unwrap(), |panic| Err(anyhow::anyhow!(panic))) {
                Ok(true) => PASSED.into(),
                Ok(false) => REFUSED.into(),
                Err(finding) => format!("{finding:#}").replace('\n', " "),
            };
        println!("{line}");
    }
}

fn supervise(index: usize) -> Result<(), Failed> {
    let (target, seeds, started) = (&TARGETS[index], Seeds::find(), Instant::now());
    let is_done = |cases: u64| match number("FUZZ_SECONDS") {
        Some(seconds) => started.elapsed() >= Duration::from_secs(seconds),
        None => cases >= target.batch,
    };
    let (mut cases, mut refused, mut findings) = (0, 0, BTreeMap::<String, u64>::new());
    while !is_done(cases) {
        let mut child = Command::new("sh");
        child.args(["-c", CAPPED]).arg(std::env::current_exe()?).stderr(Stdio::null());
        let output = child.env(BATCH_VARIABLE, format!("{index} {cases} {}", cases + target.batch)).output()?;
        let death = (!output.status.success()).then(|| format!("the process ended with {}", output.status));
        for verdict in String::from_utf8_lossy(&output.stdout).lines().chain(death.as_deref()) {
            refused += u64::from(verdict == REFUSED);
            if verdict != PASSED && verdict != REFUSED {
                let kind = if death.as_deref() == Some(verdict) { cases.to_string() } else { kind_of(verdict) };
                if *findings.entry(kind).and_modify(|count| *count += 1).or_default() == 0 {
                    eprintln!("{}: {verdict}", save(target, &seeds, cases)?);
                }
            }
            cases += 1;
        }
    }
    let seconds = started.elapsed().as_secs();
    eprintln!("{}: {cases} cases in {seconds} s, of which {refused} were refused", target.name);
    if findings.is_empty() { Ok(()) } else { Err(format!("{} kinds of findings", findings.len()).into()) }
}

/// A panic's place, or a message without the names that it quotes and without numbers.
fn kind_of(verdict: &str) -> String {
    match verdict.strip_prefix("panicked at ") {
        Some(rest) => rest.split(' ').take(1).collect(),
        None => verdict.split('`').step_by(2).flat_map(str::chars).filter(|c| !c.is_ascii_digit()).take(80).collect(),
    }
}

fn save(target: &Target, seeds: &Seeds, case: u64) -> std::io::Result<String> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fuzz");
    let path = folder.join(format!("{}-{}-{case}.{}", target.name, number("FUZZ_SEED").unwrap_or(0), target.extension));
    std::fs::create_dir_all(folder)?;
    std::fs::write(&path, input(target, seeds, case))?;
    Ok(path.display().to_string())
}
