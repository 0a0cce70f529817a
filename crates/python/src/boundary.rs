//! Crossing between Python and the library: errors, panics, Ctrl-C and the GIL.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::exceptions::{PyException, PyRecursionError};
use pyo3::prelude::*;
use surgec::{Result, interrupt};

pyo3::create_exception!(surgec, Error, PyException, "What surgec raises for a bad model, edit, pipeline or option.");

/// Python's own limit counts its frames alone, and the library's would overflow the stack long before that.
const MOST_NESTED_CALLS: usize = 16;

/// Calls the library. Its errors and panics become [`Error`], and an exception from a callback stays itself.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> PyResult<T> {
    crate::logging::start();
    let poll = || Ok(Python::attach(|py| py.check_signals())?);
    match catch_unwind(AssertUnwindSafe(|| interrupt::interruptible(poll, work))) {
        Ok(Ok(result)) => {
            result.map_err(|error| error.downcast().unwrap_or_else(|own| Error::new_err(format!("{own:#}"))))
        }
        Ok(Err(cause)) => Err(cause.downcast().map_or_else(|own| Error::new_err(own.to_string()), |raised| *raised)),
        Err(panic) => {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            Err(Error::new_err(format!("a bug in surgec: {}", message.unwrap_or("it panicked"))))
        }
    }
}

/// Like [`guarded`] for a long call, during which other threads run.
pub(crate) fn detached<T: Send>(py: Python, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    crate::logging::follow_level(py)?;
    py.detach(|| guarded(work))
}

/// Calls Python from inside the library. An exception ends the outer call, and is raised there with its traceback.
pub(crate) fn call_back<T>(call: impl FnOnce(Python) -> PyResult<T>) -> T {
    thread_local! {
        static DEPTH: Cell<usize> = const { Cell::new(0) };
    }
    struct Level(usize);

    impl Drop for Level {
        fn drop(&mut self) {
            DEPTH.set(self.0);
        }
    }

    let outer = Level(DEPTH.replace(DEPTH.get() + 1));
    if outer.0 >= MOST_NESTED_CALLS {
        interrupt::stop(PyRecursionError::new_err("passes, rules or operators run each other without end"));
    }
    Python::attach(call).unwrap_or_else(|raised| interrupt::stop(raised))
}
