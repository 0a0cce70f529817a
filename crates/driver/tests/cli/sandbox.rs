use std::path::PathBuf;
use std::process::Command;

/// An empty folder in which the binary runs.
pub(crate) struct Sandbox(tempfile::TempDir);

pub(crate) struct Finished {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A sandbox with `m.onnxtxt`: this graph, at opset 18.
    pub(crate) fn with_model(graph: &str) -> Self {
        let sandbox = Self::new();
        sandbox.write("m.onnxtxt", format!("<ir_version: 8, opset_import: [\"\": 18]>\nmain {graph}"));
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Runs surgec with arguments that are split at spaces.
    pub(crate) fn run(&self, arguments: &str) -> Finished {
        self.run_logging(arguments, "")
    }

    /// Like [`Sandbox::run`], with this `RUST_LOG`.
    pub(crate) fn run_logging(&self, arguments: &str, filter: &str) -> Finished {
        self.finish(
            Command::new(env!("CARGO_BIN_EXE_surgec")).args(arguments.split_whitespace()).env("RUST_LOG", filter),
        )
    }

    /// Runs a shell script in which `$0` is surgec.
    #[cfg(target_os = "linux")]
    pub(crate) fn script(&self, script: &str) -> Finished {
        self.finish(Command::new("sh").args(["-c", script, env!("CARGO_BIN_EXE_surgec")]).env_remove("RUST_LOG"))
    }

    pub(crate) fn finish(&self, command: &mut Command) -> Finished {
        let output = command.current_dir(&self.0).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Finished { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Runs surgec, which must succeed, and gives its standard output.
    #[track_caller]
    pub(crate) fn ok(&self, arguments: &str) -> String {
        let run = self.run(arguments);
        assert_eq!(run.code, Some(0), "{}", run.stderr);
        run.stdout
    }

    /// Runs surgec, which must end with `code` and say all of `phrases` on standard error.
    #[track_caller]
    pub(crate) fn fails(&self, arguments: &str, code: i32, phrases: &[&str]) {
        let run = self.run(arguments);
        assert_eq!(run.code, Some(code), "{}", run.stderr);
        phrases.iter().for_each(|phrase| assert!(run.stderr.contains(phrase), "no `{phrase}` in: {}", run.stderr));
    }
}
