fn main() -> std::process::ExitCode {
    surgec::main_with(custom_pass::registry())
}
