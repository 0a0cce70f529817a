fn main() -> std::process::ExitCode {
    surgec::testing::run_file_tests(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases"), custom_pass::registry)
}
