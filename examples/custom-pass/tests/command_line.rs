use std::process::Command;

#[test]
fn the_pass_and_the_plugin_are_verified_and_profiled() {
    let run = |pipeline: &str, flags: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_custom-pass"));
        let done = command.args(["tests/cases/crop.onnxtxt", "-p", pipeline]).args(flags).output().unwrap();
        assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8(done.stdout).unwrap()
    };
    let (model, report) =
        (concat!(env!("CARGO_TARGET_TMPDIR"), "/crop.onnx"), concat!(env!("CARGO_TARGET_TMPDIR"), "/crop.csv"));
    let table = run("expand-powers", &["--verify", "-o", model]);
    assert!(table.contains("expand-powers") && table.contains("Verified"), "{table}");
    run("profile", &["--dim", "N=7", "--report", report]);
    let costs = std::fs::read_to_string(report).unwrap();
    assert!(costs.lines().any(|row| row.contains("CropLike") && row.contains(",42,")), "{costs}");
}
