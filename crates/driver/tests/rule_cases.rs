//! Each built-in rule has a file test in which it fires, and one in which it must not.

use std::collections::BTreeSet;
use std::path::Path;

use surgec_analysis::standard_operators;
use surgec_ir::{ModelInfo, Module};
use surgec_passes::{Manager, PassEntry, Timing};

/// ONNX text cannot spell what this rule removes, so its case is below.
const TRAINING_INFO: &str = "training-info";

fn file_tests(folder: &Path) -> Vec<String> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let texts = paths.flat_map(|path| match path.extension() {
        _ if path.is_dir() => file_tests(&path),
        Some(extension) if extension == "onnxtxt" => vec![std::fs::read_to_string(&path).unwrap()],
        _ => Vec::new(),
    });
    texts.collect()
}

/// The rules that the tests list behind `# KEY:`.
fn listed<'a>(tests: &'a [String], key: &str) -> BTreeSet<&'a str> {
    let comments = tests.iter().flat_map(|test| test.lines()).filter_map(|line| line.strip_prefix('#'));
    let lists = comments.filter_map(|comment| comment.trim().strip_prefix(key)?.strip_prefix(':'));
    lists.flat_map(|list| list.split(',')).map(str::trim).collect()
}

#[test]
fn each_rule_fires_in_one_test_and_must_not_in_another() {
    let tests = file_tests(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/filetests"));
    let registry = surgec::standard_registry();
    let rules: BTreeSet<&str> = registry.passes().iter().flat_map(PassEntry::rules).map(|rule| rule.name()).collect();
    let mut firing = listed(&tests, "fires");
    firing.insert(TRAINING_INFO);
    let never_fire: Vec<&str> = rules.difference(&firing).copied().collect();
    let never_decline: Vec<&str> = rules.difference(&listed(&tests, "never")).copied().collect();
    assert!(
        never_fire.is_empty() && never_decline.is_empty(),
        "no file test has `# fires:` for {never_fire:?}, and none has `# never:` for {never_decline:?}"
    );
}

#[test]
fn training_info_is_dropped() {
    let mut info = ModelInfo::default();
    info.training_info.push(b"training".to_vec());
    let mut module = Module::new(info);
    let pipeline = surgec::testing::load_pipeline("strip-training", &surgec::standard_registry()).unwrap();
    let mut timing = Timing::default();
    Manager::new(&pipeline, standard_operators()).instrument(&mut timing).run(&mut module).unwrap();
    assert!(module.info().training_info.is_empty());
    assert!(timing.records().iter().any(|record| record.rules.contains_key(TRAINING_INFO)));
}
