//! Files in the repository that the binary generates. `BLESS=1` writes them anew.

use crate::sandbox::Sandbox;

#[test]
fn are_up_to_date() {
    let files = [
        ("--markdown", "docs/passes.md"),
        ("--operators", "docs/operators.md"),
        ("--schema", "pipelines/pipeline.schema.json"),
    ];
    for (flag, file) in files {
        let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(file);
        let generated = Sandbox::new().ok(&format!("passes {flag}"));
        if std::env::var_os("BLESS").is_some() {
            std::fs::write(&path, &generated).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == generated, "{file} is out of date; BLESS=1 writes it");
    }
}
