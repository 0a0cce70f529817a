//! Sends the library's log to the logger `surgec`.

use std::io;
use std::sync::OnceLock;

use pyo3::prelude::*;
use surgec::tracing::level_filters::LevelFilter;
use surgec::tracing::{self, Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, reload};

use crate::boundary::call_back;

/// Each level with its number in Python, the most detailed first.
const LEVELS: [(Level, i32); 5] =
    [(Level::TRACE, 5), (Level::DEBUG, 10), (Level::INFO, 20), (Level::WARN, 30), (Level::ERROR, 40)];

/// `None` if the command line does the logging.
static FILTER: OnceLock<Option<reload::Handle<LevelFilter, Registry>>> = OnceLock::new();

pub(crate) fn start() -> Option<&'static reload::Handle<LevelFilter, Registry>> {
    let subscribe = || {
        let (filter, handle) = reload::Layer::new(LevelFilter::WARN);
        let lines = tracing_subscriber::fmt::layer().with_writer(Logger).with_ansi(false);
        let lines = lines.with_level(false).with_target(false).without_time();
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(filter).with(lines)).ok()?;
        Some(handle)
    };
    FILTER.get_or_init(subscribe).as_ref()
}

/// Keeps the process's one subscriber free for the command line.
pub(crate) fn leave_to_command() {
    FILTER.get_or_init(|| None);
}

/// Takes over the logger's level, so that a line that it would drop is not even put together.
pub(crate) fn follow_level(py: Python) -> PyResult<()> {
    let Some(filter) = start() else { return Ok(()) };
    let least: i32 = logger(py)?.call_method0("getEffectiveLevel")?.extract()?;
    let wanted = LevelFilter::from(LEVELS.iter().find(|(_, number)| *number >= least).map(|(level, _)| *level));
    if filter.clone_current() != Some(wanted) {
        // Another thread may hold the filter while it waits for the GIL.
        py.detach(|| filter.reload(wanted)).map_err(io::Error::other)?;
    }
    Ok(())
}

fn logger(py: Python) -> PyResult<Bound<PyAny>> {
    py.import("logging")?.call_method1("getLogger", ("surgec",))
}

struct Logger;

/// Takes one whole line in each write.
struct Record(Level);

impl MakeWriter<'_> for Logger {
    type Writer = Record;

    fn make_writer(&self) -> Record {
        Record(Level::WARN)
    }

    fn make_writer_for(&self, event: &Metadata) -> Record {
        Record(*event.level())
    }
}

impl io::Write for Record {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let number = LEVELS.iter().find(|(level, _)| *level == self.0).map(|(_, number)| *number);
        call_back(|py| logger(py)?.call_method1("log", (number, "%s", String::from_utf8_lossy(line).trim())).map(drop));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
