//! Ctrl-C and SIGTERM, for the command line. A program that uses the library keeps its own handlers.

use std::sync::atomic::{AtomicBool, Ordering};

static IS_CATCHING: AtomicBool = AtomicBool::new(false);
static HAS_COME: AtomicBool = AtomicBool::new(false);

/// From now on, a signal removes the staged files before it ends the process.
#[cfg(unix)]
pub(crate) fn handle() -> std::io::Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM};

    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    let watch = move || {
        for signal in signals.forever() {
            if IS_CATCHING.load(Ordering::SeqCst) && !HAS_COME.swap(true, Ordering::SeqCst) {
                continue;
            }
            surgec_backend_onnx::discard_staged_files();
            // A shell ends its script only if the child dies of the signal.
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(watch).map(drop)
}

#[cfg(not(unix))]
pub(crate) fn handle() -> std::io::Result<()> {
    Ok(())
}

/// See [`catch`].
pub(crate) struct Caught(());

/// While the result lives, the first signal is only noted, so that a command can stop in good order.
pub(crate) fn catch() -> Caught {
    HAS_COME.store(false, Ordering::SeqCst);
    IS_CATCHING.store(true, Ordering::SeqCst);
    Caught(())
}

impl Caught {
    pub(crate) fn has_come(&self) -> bool {
        HAS_COME.load(Ordering::SeqCst)
    }
}

impl Drop for Caught {
    fn drop(&mut self) {
        IS_CATCHING.store(false, Ordering::SeqCst);
    }
}
