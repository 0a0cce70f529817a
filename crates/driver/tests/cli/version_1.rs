//! What version 1 has promised, against the samples in `tests/version-1`. A change must fit them: never regenerate them.

use std::path::Path;

use serde_json::Value;

use crate::sandbox::Sandbox;

fn with_samples() -> Sandbox {
    let (sandbox, samples) = (Sandbox::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/version-1"));
    for folder in ["", "parts"].map(Path::new) {
        std::fs::create_dir_all(sandbox.path("").join(folder)).unwrap();
        let entries = std::fs::read_dir(samples.join(folder)).unwrap().map(Result::unwrap);
        for file in entries.filter(|entry| entry.path().is_file()) {
            std::fs::copy(file.path(), sandbox.path("").join(folder).join(file.file_name())).unwrap();
        }
    }
    sandbox
}

/// Each field of `old` is in `new` and holds the same kind of value. A list is judged by its first item.
fn assert_has_fields(new: &Value, old: &Value, path: &str) {
    assert_eq!(std::mem::discriminant(new), std::mem::discriminant(old), "{path} was {old}, and is {new}");
    match old {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, old)| assert_has_fields(&new[key], old, &format!("{path}.{key}")))
        }
        Value::Array(items) => items.iter().take(1).for_each(|old| assert_has_fields(&new[0], old, path)),
        _ if path.ends_with(".version") => assert_eq!(new, old),
        _ => {}
    }
}

#[test]
fn every_key_pass_and_option_of_a_pipeline_is_read() {
    with_samples().fails("-p pipeline.json none.onnx", 1, &["cannot read none.onnx"]);
}

#[test]
fn every_key_of_a_target_is_read_and_check_keeps_its_fields() {
    let sandbox = with_samples();
    let run = sandbox.run("check model.onnxtxt --target target.json --json");
    assert_eq!(run.code, Some(1), "{}", run.stderr);
    assert_has_fields(&serde_json::from_str(&run.stdout).unwrap(), &sandbox.json("check.json"), "check");
}

#[test]
fn faults_and_repairs_are_read_and_the_verdict_keeps_its_fields() {
    let sandbox = with_samples();
    let repairs = ["repairs.txt", "nesting-repairs.txt"].map(|list| sandbox.read(list)).join("\n");
    let skips: String = repairs.split_whitespace().map(|rule| format!(" --skip {rule}")).collect();
    sandbox.ok(&format!("-p verdict.json model.onnxtxt --report new.json{skips}"));
    assert_has_fields(&sandbox.json("new.json"), &sandbox.json("verdict-report.json"), "report");
    sandbox.ok("check model.onnxtxt --target discouraged.json");
    sandbox.ok("check model.onnxtxt --target nesting.json");
}

#[test]
fn a_report_keeps_its_fields() {
    let sandbox = with_samples();
    for (flags, sample) in
        [("-p reporting.json --input-shape x:1x2", "report.json"), ("-p profile", "dynamic-report.json")]
    {
        sandbox.ok(&format!("model.onnxtxt {flags} --report new.json"));
        assert_has_fields(&sandbox.json("new.json"), &sandbox.json(sample), sample);
    }
}

#[test]
fn a_report_keeps_its_invocation_and_its_explanations() {
    let sandbox = with_samples();
    sandbox.ok("model.onnxtxt -p reporting.json --input-shape x:1x2 --report new.json");
    assert_has_fields(&sandbox.json("new.json"), &sandbox.json("explained-report.json"), "report");
}

#[test]
fn inspect_keeps_its_fields() {
    let sandbox = with_samples();
    let summary = serde_json::from_str(&sandbox.ok("inspect model.onnxtxt --json")).unwrap();
    assert_has_fields(&summary, &sandbox.json("inspect.json"), "inspect");
}

#[test]
fn the_profile_of_a_decoder_keeps_its_fields() {
    let sandbox = with_samples();
    sandbox.ok("decoder.onnxtxt -p profile --report new.json");
    assert_has_fields(&sandbox.json("new.json"), &sandbox.json("decoder-report.json"), "decoder-report.json");
}

#[test]
fn a_folder_of_parts_runs_and_its_manifest_keeps_its_fields() {
    let sandbox = with_samples();
    assert!(sandbox.ok("compare model.onnxtxt parts").starts_with("Same"));
    sandbox.ok("-p partition model.onnxtxt --target target.json -o new.onnx");
    assert_has_fields(&sandbox.json("new.parts/partition.json"), &sandbox.json("parts/partition.json"), "manifest");
}

#[test]
fn every_command_keeps_its_flags() {
    let sandbox = with_samples();
    let lists = ["flags.txt", "evaluation-flags.txt"].map(|list| sandbox.read(list)).concat();
    for (command, flags) in lists.lines().map(|line| line.split_once(':').unwrap()) {
        let help = sandbox.ok(&format!("{command} --help"));
        let lines = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
        let listed: Vec<&str> = lines.flat_map(|line| line.split([' ', ',', '.']).take(3)).collect();
        flags.split_whitespace().for_each(|flag| assert!(listed.contains(&flag), "`{command}` has lost {flag}"));
    }
}

#[test]
fn every_rule_can_still_be_skipped() {
    let sandbox = with_samples();
    let skips: String = sandbox.read("rules.txt").split_whitespace().map(|rule| format!(" --skip {rule}")).collect();
    sandbox.fails(&format!("-p pipeline.json none.onnx{skips}"), 1, &["cannot read none.onnx"]);
}

#[test]
fn a_newer_file_is_refused_for_its_version_whatever_it_holds() {
    let sandbox = with_samples();
    for (file, arguments, code) in [
        ("pipeline.json", "-p pipeline.json model.onnxtxt", 2),
        ("target.json", "check model.onnxtxt --target target.json", 2),
        ("parts/partition.json", "run parts", 1),
    ] {
        sandbox.write(file, r#"{"new": 1, "extends": "a-new-target", "version": 2}"#);
        sandbox.fails(arguments, code, &[file, "version 1, not 2", "needs a newer surgec"]);
        sandbox.write(file, r#"{"version": "1"}"#);
        sandbox.fails(arguments, code, &[file, "`version` must be the number 1"]);
    }
}

#[test]
fn precision_and_comparisons_keep_their_options_and_fields() {
    let sandbox = with_samples();
    sandbox.fails("-p precision.json none.onnx --skip convert-interface", 1, &["cannot read none.onnx"]);
    sandbox.ok("-p convert-precision model.onnxtxt --input-shape x:1x2 --verify -o half.onnx --report new.json");
    assert_has_fields(&sandbox.json("new.json"), &sandbox.json("verified-report.json"), "report");
    sandbox.ok("compare model.onnxtxt half.onnx --input-shape x:1x2 --layers --tolerance 0.1 --report new.json");
    assert_has_fields(&sandbox.json("new.json"), &sandbox.json("comparison-report.json"), "report");
}

#[test]
fn quantization_keeps_its_flag_options_rules_and_fields() {
    let sandbox = with_samples();
    let rules = "quantize-layer,quantize-weight,unfuse-quantized,float-constant,close-pair,clip-pair,idle-bound";
    sandbox.fails(&format!("-p quantizing.json none.onnx --skip {rules}"), 1, &["cannot read none.onnx"]);
    let budget = "--set quantize.max_error=0 --set quantize.force_nodes=t";
    sandbox.ok(&format!("-p quantize quantizing.onnxtxt --calibrate x=3,-1.1 {budget} --report new.json"));
    let new = sandbox.json("new.json");
    assert_has_fields(&new, &sandbox.json("quantizing-report.json"), "report");
    assert_eq!(new["quantization"]["layers"][1]["kept"], "error-budget");
    assert!(new["quantization"]["layers"][1]["output_error"].is_f64());
}
