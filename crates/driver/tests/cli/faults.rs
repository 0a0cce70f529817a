//! Runs that are cut short, unusual paths, and the same bytes on every run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::sandbox::Sandbox;

/// A sandbox with `m.onnx` and its data file. The model has 64 KiB of weights, and splits in three at its Det.
fn with_weights() -> Sandbox {
    let weights = vec!["0.5"; 1 << 14].join(",");
    let chain: String = (0..60).map(|at| format!("t{} = Tanh(t{at}) ", at + 1)).collect();
    let sandbox = Sandbox::with_model(&format!(
        "(float[16384] x) => (float[16384] y) <float[16384] w = {{{weights}}}>
        {{ t0 = Add(x, w) {chain} found = Det(square) y = Mul(t60, found) square = Reshape(t60, sides)
           sides = Constant<value_ints=[128, 128]>() }}"
    ));
    let mut module = surgec_frontend_onnx::load(&sandbox.path("m.onnxtxt")).unwrap();
    module.info_mut().external_data = true;
    surgec_backend_onnx::save(&module, &sandbox.path("m.onnx")).unwrap();
    sandbox
}

/// Every file below a folder, with its bytes.
fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let each = |path: PathBuf| {
        if path.is_dir() { files(&path) } else { [(path.clone(), std::fs::read(path).unwrap())].into() }
    };
    entries.flat_map(each).collect()
}

const WRITERS: [&str; 7] = [
    "m.onnx -o out.onnx",
    "m.onnx -o m.onnx",
    "m.onnx -o out.onnxtxt",
    "-p partition --target tensorrt-10 m.onnx -o split.onnx",
    "-p profile m.onnx --report report.html",
    "run m.onnx -o results.npz",
    "run m.onnx -o results",
];

/// A limit on the size of files stops a write halfway. Its signal kills the process, unless it is ignored: then the
/// write fails as on a full disk.
#[test]
fn a_kill_or_a_full_disk_leaves_earlier_files_whole() {
    for arguments in WRITERS {
        let sandbox = with_weights();
        sandbox.ok(arguments);
        let before = files(&sandbox.path(""));

        let full = sandbox.script(&format!(r#"trap "" XFSZ; ulimit -f 8; exec "$0" {arguments}"#));
        assert!(full.code == Some(1) && full.stderr.contains("cannot write"), "{arguments}: {}", full.stderr);
        assert!(files(&sandbox.path("")) == before, "{arguments}");

        let killed = sandbox.script(&format!(r#"ulimit -c 0; ulimit -f 8; exec "$0" {arguments}"#));
        let after = files(&sandbox.path(""));
        assert_eq!(killed.code, None, "{arguments}");
        assert!(before.iter().all(|(path, bytes)| after.get(path) == Some(bytes)), "{arguments}");
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let sandbox = with_weights();
    let printers = ["m.onnx", "m.onnxtxt -o /dev/stdout", "-p profile m.onnx --report -", "inspect m.onnx", "passes"];
    for arguments in printers.into_iter().chain(["run m.onnx", "diff m.onnx m.onnx", "completions bash", "--help"]) {
        let closed = || std::io::pipe().unwrap().1;
        let mut command = Command::new(env!("CARGO_BIN_EXE_surgec"));
        let run = sandbox.finish(command.args(arguments.split(' ')).env_remove("RUST_LOG").stdout(closed()));
        assert_eq!((run.code, run.stderr.as_str()), (Some(0), ""), "{arguments}");
        let run = sandbox.finish(command.env("RUST_LOG", "debug").stderr(closed()));
        assert_eq!(run.code, Some(0), "{arguments}");
    }
}

#[test]
fn a_pipe_gets_the_whole_model_and_nothing_else() {
    let sandbox = Sandbox::with_model("(float[2] x) => (float[2] y) { a = Erf(x) y = Neg(a) }");
    let run = sandbox.script(
        r#"set -e; split='-p partition m.onnxtxt --set partition.unsupported=Erf'
        "$0" $split -o file.onnx
        mkfifo pipe; cat pipe > piped.onnx & "$0" $split -o pipe; wait
        "$0" m.onnxtxt -p dead-code -o /dev/stdout | cat > printed.onnx
        cmp file.onnx piped.onnx; cmp file.onnx printed.onnx"#,
    );
    assert!(run.code == Some(0) && run.stderr.contains("the parts are not written"), "{}", run.stderr);
    assert!(!sandbox.path("pipe.parts").exists());
}

#[test]
fn every_way_to_standard_output_gets_the_model_alone() {
    let run = with_weights().script(
        r#"set -e; "$0" m.onnxtxt -o file.onnx; ln -s /dev/stdout link
        for path in - /dev/stdout /dev/fd/1 /proc/self/fd/1 /dev/../dev/stdout link; do
            "$0" m.onnxtxt -o $path | cmp - file.onnx
            "$0" m.onnxtxt -o $path > redirected.onnx; cmp redirected.onnx file.onnx
        done
        "$0" m.onnx -o - | cmp - file.onnx
        cat file.onnx | "$0" - -p dead-code | cmp - file.onnx
        "$0" inspect - < file.onnx | grep -q Tanh
        test -L link; test ! -e ./-"#,
    );
    assert_eq!(run.code, Some(0), "{}{}", run.stdout, run.stderr);
}

#[test]
fn a_report_or_trace_overwrites_no_file_of_the_run() {
    let sandbox = Sandbox::with_model(r#"() => (float[1] w) <float[1] w = ["location": "w.json"]> {}"#);
    sandbox.write("w.json", "1234");
    sandbox.write("p.json", r#"{"version": 1, "passes": []}"#);
    std::os::unix::fs::symlink("w.json", sandbox.path("link.json")).unwrap();
    let before = files(&sandbox.path(""));
    for flag in ["--report", "--trace"] {
        sandbox.fails(&format!("m.onnxtxt {flag} ./w.json"), 2, &["the model's weights"]);
        sandbox.fails(&format!("m.onnxtxt {flag} link.json"), 2, &["the model's weights"]);
        sandbox.fails(&format!("m.onnxtxt -o out.json {flag} ./out.json"), 2, &["the output"]);
        sandbox.fails(&format!("m.onnxtxt -p p.json {flag} p.json"), 2, &["the pipeline"]);
    }
    sandbox.fails("m.onnxtxt --trace r.json --report r.json", 2, &["the trace"]);
    sandbox.fails("m.onnxtxt -o w.json", 1, &["holds the weights"]);
    assert!(files(&sandbox.path("")) == before);
    sandbox.ok("m.onnxtxt --dump-dir dumps");
    sandbox.fails("dumps/000-input.onnx --dump-dir dumps", 2, &["a dump may overwrite"]);
}

#[test]
fn no_output_overwrites_a_sample_or_a_part_of_the_pipeline() {
    let sandbox = Sandbox::with_model("(float[2] x) => (float[2] y) { y = Neg(x) }");
    surgec_backend_onnx::save_tensor("x", &surgec_ir::Tensor::vector(&[1f32, 2.0]), &sandbox.path("x.pb")).unwrap();
    sandbox.write("p.json", r#"{"version": 1, "target": "t.json", "passes": [{"include": "inner.json"}]}"#);
    sandbox.write("inner.json", r#"{"version": 1, "passes": []}"#);
    sandbox.write("t.json", r#"{"version": 1, "extends": "tensorrt-10"}"#);
    let before = files(&sandbox.path(""));
    sandbox.fails("m.onnxtxt --verify --input x=x.pb -o x.pb", 2, &["a sample"]);
    sandbox.fails("run m.onnxtxt --input x.pb -o x.pb", 2, &["a sample"]);
    sandbox.fails("m.onnxtxt -p p.json -o p.json", 2, &["the pipeline"]);
    for file in ["inner.json", "t.json"] {
        sandbox.fails(&format!("m.onnxtxt -p p.json --report {file}"), 2, &["a part of the pipeline"]);
        sandbox.fails(&format!("m.onnxtxt -p p.json --trace {file}"), 2, &["is no trace"]);
    }
    assert!(files(&sandbox.path("")) == before);
    sandbox.ok("m.onnxtxt --trace trace.json");
    sandbox.ok("m.onnxtxt --trace trace.json");
}

/// The first weight is staged, and then a pipe that no one reads holds the run at the second.
#[test]
fn a_signal_leaves_no_hidden_file() {
    use std::os::unix::process::ExitStatusExt;

    for (name, number) in [("INT", 2), ("TERM", 15)] {
        let sandbox = Sandbox::with_model("() => (float[1] a, float[1] b) <float[1] a = {1}, float[1] b = {2}> {}");
        assert_eq!(sandbox.script("mkdir out; mkfifo out/b.npy").code, Some(0));
        let hidden = || {
            let names = std::fs::read_dir(sandbox.path("out")).unwrap().map(|entry| entry.unwrap().file_name());
            names.filter(|name| name.to_string_lossy().starts_with(".surgec-")).count()
        };
        let mut command = Command::new(env!("CARGO_BIN_EXE_surgec"));
        command.args("onnx-tool -m export_tensors -i m.onnxtxt -o out".split(' ')).current_dir(sandbox.path(""));
        let mut child = command.spawn().unwrap();
        while hidden() == 0 {
            assert_eq!(child.try_wait().unwrap(), None);
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        sandbox.script(&format!("kill -{name} {}", child.id()));
        assert_eq!((child.wait().unwrap().signal(), hidden()), (Some(number), 0));
    }
}

#[test]
fn paths_may_have_spaces_and_other_scripts() {
    let sandbox = with_weights();
    let run = sandbox.script(
        r#"set -e; mkdir "мои модели"; "$0" m.onnx -o "мои модели/模型 1.onnx"; rm m.onnx m.onnx.data
        "$0" -p partition --target tensorrt-10 "мои модели/模型 1.onnx" --report "تقرير 1.json"
        "$0" compare m.onnxtxt "мои модели/模型 1.opt.parts""#,
    );
    assert_eq!(run.code, Some(0), "{}", run.stderr);
    assert_eq!(sandbox.json("تقرير 1.json")["model"], "мои модели/模型 1.onnx");
}

#[test]
fn every_run_writes_the_same_bytes() {
    let written = || {
        let sandbox = with_weights();
        // A report holds the time that each pass took.
        WRITERS
            .iter()
            .filter(|arguments| !arguments.contains("--report"))
            .for_each(|arguments| drop(sandbox.ok(arguments)));
        files(&sandbox.path("")).into_values().collect::<Vec<_>>()
    };
    assert!(written() == written());
}

#[test]
fn a_second_run_changes_no_byte_where_branches_share_new_constants() {
    let sandbox = Sandbox::with_model(
        "(float[2,3,4] x, bool c) => (float[?,?] y) <int64[1] first = {0}> { y = If(c) <
        then_branch = on () => (float[?,?] a) { n = Neg(x) f = Flatten(n) u = Unsqueeze(f, first) s = Constant<value_ints=[6,4]>() a = Reshape(u, s) },
        else_branch = off () => (float[?,?] b) { own = Constant<value_float=3.0>() m = Mul(x, own) t = Constant<value_ints=[6,4]>() b = Reshape(m, t) }> }",
    );
    sandbox.ok("m.onnxtxt -o once.onnxtxt");
    sandbox.ok("once.onnxtxt -o twice.onnxtxt");
    assert_eq!(sandbox.read("once.onnxtxt"), sandbox.read("twice.onnxtxt"));
}
