fn main() -> std::process::ExitCode {
    surgec::main_with(surgec::standard_registry())
}
