//! Stopping a long call from outside, as Ctrl-C does in Python.
//!
//! A stop unwinds the stack. An error would not do: folding, sampling and inference all go on after a node fails.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::time::{Duration, Instant};

/// How long a stop may take to be noticed.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Why a call was stopped.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

type Poll = Rc<dyn Fn() -> Result<(), Cause>>;

struct Stop(Cause);

thread_local! {
    static POLL: RefCell<Option<Poll>> = const { RefCell::new(None) };
    /// When to poll next; `None` outside [`interruptible`].
    static DUE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Does `work`, and calls `poll` on this thread about twenty times a second meanwhile. An error from `poll`, or a call
/// of [`stop`], ends the work. No file is left half written, and a call that edits a model leaves it whole.
pub fn interruptible<T>(poll: impl Fn() -> Result<(), Cause> + 'static, work: impl FnOnce() -> T) -> Result<T, Cause> {
    let outer_poll = POLL.replace(Some(Rc::new(poll)));
    let outer_due = DUE.replace(Some(Instant::now() + POLL_INTERVAL));
    let result = catch_unwind(AssertUnwindSafe(work));
    POLL.set(outer_poll);
    DUE.set(outer_due);
    result.map_err(|payload| match payload.downcast::<Stop>() {
        Ok(stop) => stop.0,
        Err(panic) => resume_unwind(panic),
    })
}

/// Ends the innermost [`interruptible`] work, from a rule or another callback that cannot return an error.
pub fn stop(cause: impl Into<Cause>) -> ! {
    resume_unwind(Box::new(Stop(cause.into())))
}

/// A place at which [`interruptible`] work may end. It costs next to nothing.
#[inline]
pub fn checkpoint() {
    if DUE.get().is_some_and(|due| Instant::now() >= due) {
        poll();
    }
}

#[cold]
fn poll() {
    let result = POLL.with_borrow(Clone::clone).map_or(Ok(()), |poll| poll());
    DUE.set(Some(Instant::now() + POLL_INTERVAL));
    if let Err(cause) = result {
        stop(cause);
    }
}

/// Whether this thread does [`interruptible`] work.
pub fn is_interruptible() -> bool {
    DUE.get().is_some()
}

/// For code that catches panics: lets a stop go on unwinding, and gives back any other payload.
pub fn unless_stopped(payload: Box<dyn Any + Send>) -> Box<dyn Any + Send> {
    if payload.is::<Stop>() { resume_unwind(payload) } else { payload }
}
