//! Tests of surgec as a library. The program is also a user's tool with wrong passes, which some of them run.

mod docs;
mod embedding;
mod examples;
#[path = "../../../../examples/graphsurgeon/mod.rs"]
mod graphsurgeon;
mod model;
mod support;
mod wrong_passes;

use libtest_mimic::{Arguments, Trial};

fn main() -> std::process::ExitCode {
    if std::env::var_os(wrong_passes::AS_TOOL).is_some() {
        return surgec::main_with(wrong_passes::registry());
    }
    let tests = [docs::TESTS, embedding::TESTS, examples::TESTS, model::TESTS, wrong_passes::TESTS].concat();
    let trials =
        tests.into_iter().map(|(name, test)| Trial::test(name, move || Ok(test().map_err(|e| format!("{e:#}"))?)));
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}
