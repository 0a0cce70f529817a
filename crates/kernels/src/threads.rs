//! Sharing work among threads. Small work stays on the caller's, so that most commands never start the pool.

use std::num::NonZeroUsize;

use rayon::prelude::*;

/// The multiply-adds, or work that takes as long, below which waking a thread does not pay.
const LEAST_SHARED_WORK: usize = 1 << 23;

/// Sets the number of threads. It fails with the present number if the pool has started with another.
pub fn set_threads(count: NonZeroUsize) -> Result<(), String> {
    match rayon::ThreadPoolBuilder::new().num_threads(count.get()).build_global() {
        Ok(()) => Ok(()),
        Err(cause) if std::error::Error::source(&cause).is_some() => {
            Err(format!("cannot start {count} threads: {cause}"))
        }
        Err(_) if rayon::current_num_threads() == count.get() => Ok(()),
        Err(_) => Err(format!("{} threads have been started already", rayon::current_num_threads())),
    }
}

/// How many threads this much work can keep busy.
pub(crate) fn threads_for(work: usize) -> usize {
    match work / LEAST_SHARED_WORK {
        0 => 1,
        shares => rayon::current_num_threads().min(2 * shares),
    }
}

/// Runs `task` on each piece, in any order. `work` counts the multiply-adds of all pieces.
pub fn for_each<T: Send>(pieces: impl Iterator<Item = T>, work: usize, task: &(dyn Fn(T) + Sync)) {
    if threads_for(work) == 1 {
        return pieces.for_each(task);
    }
    // Rayon's machinery is compiled once, for indices.
    let slots: Vec<_> = pieces.map(|piece| std::sync::Mutex::new(Some(piece))).collect();
    share(slots.len(), &|index| slots[index].lock().ok().and_then(|mut slot| slot.take()).into_iter().for_each(task));
}

fn share(count: usize, task: &(dyn Fn(usize) + Sync)) {
    (0..count).into_par_iter().for_each(task);
}
