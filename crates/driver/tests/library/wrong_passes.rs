//! A user's pass that is wrong, or that panics, is found and named.

use std::path::Path;
use std::process::Command;

use surgec::{Context, NodeRef, Pass, Patch, Registry, Result, Rule};

use crate::support::{tests, text_of};

/// With this variable set, the test program is surgec with the passes below.
pub(crate) const AS_TOOL: &str = "SURGEC_TEST_TOOL";

surgec::options! { struct Squares {} }

impl Pass for Squares {
    const NAME: &'static str = "squares";
    const DESCRIPTION: &'static str = "Forgets to look at the exponent";

    fn rules(&self) -> Vec<Rule<'_>> {
        let square = |node: NodeRef| {
            let (x, mut patch) = (node.input(0)?, Patch::new(node));
            let product = patch.op("Mul", [x, x]);
            patch.finish(product)
        };
        vec![Rule::new("square", "Pow(x, 2) = x * x", square).on(&["Pow"])]
    }
}

surgec::options! {
    struct Panics {
        /// What it says.
        word: String = "no word".into(),
    }
}

impl Pass for Panics {
    const NAME: &'static str = "panics";
    const DESCRIPTION: &'static str = "Panics";

    fn run(&self, _: &mut Context) -> Result<()> {
        panic!("{}", self.word)
    }
}

pub(crate) fn registry() -> Registry {
    let mut registry = surgec::standard_registry();
    registry.add_pass::<Squares>().add_pass::<Panics>();
    registry
}

/// Only one of the four powers is no square.
const POWERS: &str = "(float[N] x) => (float[N] y) <float two = {2}, float three = {3}> { i = Identity(x)
    a = Pow(i, two) b = Sin(a) c = Pow(b, two) [cube] d = Pow(c, three) e = Cos(d) y = Pow(e, two) }";

/// Runs a command line in `folder`, which must exit with 1, and gives its standard error.
fn failure(folder: &Path, words: &[String]) -> Result<String> {
    let mut command = Command::new(&words[0]);
    let done = command.args(&words[1..]).current_dir(folder).env(AS_TOOL, "1").env("TMPDIR", folder).output()?;
    let stderr = String::from_utf8(done.stderr)?;
    assert_eq!(done.status.code(), Some(1), "{stderr}");
    assert!(!folder.join("m.opt.onnx").exists());
    Ok(stderr)
}

fn verify(folder: &Path, pass: &str) -> Result<String> {
    let passes = format!(r#"{{"version": 1, "passes": ["remove-identities", {pass}, "dead-code"]}}"#);
    std::fs::write(folder.join("p.json"), passes)?;
    std::fs::write(folder.join("m.onnxtxt"), text_of(POWERS))?;
    let program = std::env::current_exe()?.display().to_string();
    failure(folder, &[&program, "-p", "p.json", "m.onnxtxt", "--verify"].map(String::from))
}

#[track_caller]
fn assert_says(message: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(message.contains(phrase), "no `{phrase}` in: {message}"));
}

tests! {
    fn verify_names_the_pass_the_rewrite_and_the_tensor() {
        let message = verify(tempfile::tempdir()?.path(), r#""squares""#)?;
        assert_says(&message, &["wrong pass is `squares`", "`square` at Pow `cube`", "that differs is `d`"]);
    }

    fn verify_names_a_wrong_rule_in_text() {
        let rules = "my_square_pattern (x, n) => (y) { y = Pow(x, n) } my_square_replacement (x) => (y) { y = Mul(x, x) }";
        let message = verify(tempfile::tempdir()?.path(), &format!(r#"{{"pass": "rewrite", "text": "{rules}"}}"#))?;
        assert_says(&message, &["wrong pass is `rewrite`", "`my-square` at Pow `cube`", "that differs is `d`"]);
    }

    fn a_panic_leaves_a_command_that_panics_alike() {
        let folder = tempfile::tempdir()?;
        let message = verify(folder.path(), r#"{"pass": "panics", "word": "ouch"}"#)?;
        let failed = ["the pass `panics` failed: it panicked: ouch"];
        assert_says(&message, &failed);
        let command = shlex::split(message.lines().last().unwrap()).unwrap();
        assert_says(&failure(folder.path(), &command)?, &failed);
    }
}
