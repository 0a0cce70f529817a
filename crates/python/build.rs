fn main() {
    // So that a plain `cargo build` links on macOS too.
    pyo3_build_config::add_extension_module_link_args();
}
