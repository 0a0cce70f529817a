//! Running the user's command on a candidate, and telling whether it fails as it did on the whole model.

use std::fmt;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use regex_lite::Regex;
use surgec_ir::{Module, Text};
use tempfile::TempDir;

use crate::signals::{self, Caught};
use crate::usage::usage;

const PLACEHOLDER: &str = "{}";
/// Without `--timeout`, a try may take this many times as long as the first, or else [`LEAST_LIMIT`].
const LIMIT_FACTOR: u32 = 10;
const LEAST_LIMIT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// How much of the end of the command's output is searched.
const MAX_OUTPUT_BYTES: u64 = 64 << 20;
const QUOTED_LINES: usize = 5;
/// The shell's exit codes for a program that cannot be started, or is not found.
const NOT_STARTED: [i32; 2] = [126, 127];

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Exited(ExitStatus),
    TimedOut,
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => status.fmt(f),
            Self::TimedOut => f.write_str("out of time"),
        }
    }
}

pub(super) struct CheckResult {
    pub(super) still_fails: bool,
    pub(super) description: String,
}

pub(super) struct Check<'a> {
    script: String,
    pattern: Option<&'a Regex>,
    limit: Option<Duration>,
    candidate: PathBuf,
    /// How the command ended on the whole model.
    failure: Option<Ending>,
    signal: Caught,
    _folder: TempDir,
}

impl<'a> Check<'a> {
    /// The candidates get the file name of `model`, and so its format.
    pub(super) fn new(
        command: &str,
        pattern: Option<&'a Regex>,
        limit: Option<Duration>,
        model: &Path,
    ) -> Result<Self> {
        if !command.contains(PLACEHOLDER) {
            return Err(usage("--check needs {} where the model goes, as in 'trtexec --onnx={}'"));
        }
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let candidate = std::path::absolute(folder.path().join(model.file_name().unwrap_or("model.onnx".as_ref())))?;
        let script = with_path(command, candidate.to_str().context("the model's name is not UTF-8")?);
        Ok(Self { script, pattern, limit, candidate, failure: None, signal: signals::catch(), _folder: folder })
    }

    /// The first model that is judged says what the failure is.
    pub(super) fn judge(&mut self, model: &Module) -> Result<CheckResult> {
        surgec_backend_onnx::save(model, &self.candidate)?;
        let start = Instant::now();
        let (ending, output) = self.run()?;
        let matches = self.pattern.is_none_or(|pattern| pattern.is_match(&output));
        if self.failure.is_none() {
            self.require_failure(ending, matches, &output)?;
            self.failure = Some(ending);
            self.limit.get_or_insert(LEAST_LIMIT.max(start.elapsed() * LIMIT_FACTOR));
        }
        let still_fails = matches && self.failure == Some(ending);
        let description = match ending {
            _ if still_fails => format!("fails ({ending})"),
            Ending::Exited(status) if status.success() => "passes".into(),
            _ if self.failure == Some(ending) => "fails in another way (no match)".into(),
            _ => format!("fails in another way ({ending})"),
        };
        Ok(CheckResult { still_fails, description })
    }

    fn require_failure(&self, ending: Ending, matches: bool, output: &str) -> Result<()> {
        let code = if let Ending::Exited(status) = ending { status.code() } else { None };
        let cause = match code {
            _ if matches && self.pattern.is_some() => return Ok(()),
            Some(code) if NOT_STARTED.contains(&code) => "the command cannot be started",
            _ if !matches => "on the whole model, the command prints nothing that fits --match",
            Some(0) => "the command succeeds on the whole model, so there is nothing to reduce",
            _ => return Ok(()),
        };
        let lines: Vec<&str> = output.lines().collect();
        let last = lines[lines.len().saturating_sub(QUOTED_LINES)..].iter();
        bail!("{cause} ({ending}){}", last.map(|&line| format!("\n  {}", Text::from(line))).collect::<String>())
    }

    fn run(&self) -> Result<(Ending, String)> {
        // A pipe would keep us waiting for a child that the command leaves behind.
        let mut log = tempfile::tempfile()?;
        let mut shell = Command::new("sh");
        shell.args(["-c", &self.script]).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        let mut process = Process::start(&mut shell).context("cannot start `sh`")?;
        let start = Instant::now();
        let ending = loop {
            if self.signal.has_come() {
                bail!("interrupted");
            }
            if let Some(status) = process.0.try_wait()? {
                break Ending::Exited(status);
            }
            if self.limit.is_some_and(|limit| start.elapsed() > limit) {
                break Ending::TimedOut;
            }
            std::thread::sleep(POLL_INTERVAL);
        };
        drop(process);
        let mut output = Vec::new();
        log.seek(std::io::SeekFrom::Start(log.metadata()?.len().saturating_sub(MAX_OUTPUT_BYTES)))?;
        log.take(MAX_OUTPUT_BYTES).read_to_end(&mut output)?;
        Ok((ending, String::from_utf8_lossy(&output).into_owned()))
    }
}

/// A process that is killed when it is dropped, with all that it started.
struct Process(Child);

impl Process {
    fn start(command: &mut Command) -> std::io::Result<Self> {
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(command, 0);
        command.spawn().map(Self)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Each of these fails only if the process is gone already.
        #[cfg(unix)]
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&self.0),
            rustix::process::Signal::KILL,
        );
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A shell command with `path` in the place of each `{}`, quoted to suit the quotes that stand around it.
fn with_path(command: &str, path: &str) -> String {
    let quoted = format!("'{}'", path.replace('\'', r"'\''"));
    let mut open_quote = None;
    let mut is_escaped = false;
    let mut script = String::new();
    for (index, piece) in command.split(PLACEHOLDER).enumerate() {
        if index > 0 {
            script.extend(open_quote.into_iter().chain(quoted.chars()).chain(open_quote));
        }
        for character in piece.chars() {
            match (character, open_quote) {
                _ if is_escaped => is_escaped = false,
                ('\\', None | Some('"')) => is_escaped = true,
                ('\'' | '"', None) => open_quote = Some(character),
                (_, Some(quote)) if character == quote => open_quote = None,
                _ => {}
            }
        }
        script.push_str(piece);
    }
    script
}

#[cfg(test)]
mod tests {
    use super::with_path;

    #[test]
    fn the_path_is_one_word_in_any_quotes() {
        let path = r#"/a b/it's "$x".onnx"#;
        for command in ["run --onnx={}", "run '--onnx={}'", r#"run "--onnx={}""#, r#"r"u"n --onnx='{}'"#] {
            assert_eq!(shlex::split(&with_path(command, path)).unwrap(), ["run".into(), format!("--onnx={path}")]);
        }
    }
}
