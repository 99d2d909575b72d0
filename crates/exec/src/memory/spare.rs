//! Memory for work that nobody waits for, which must never keep a job from starting.

use std::{process, thread};

use offcc_job::Subject;
use rustix::process::{Signal, getpid, kill_current_process_group};

use super::history::History;
use super::{LOW_MEMORY, tree};
use crate::pool::{MACHINE, Pool, Share, now};

/// Reserves twice the memory of the job `subject` for this process, if that much is spare. From then
/// on, this process's group is killed as soon as a job lacks memory.
pub fn use_spare_memory(subject: &Subject, guess: u64) -> bool {
    let Some(mut pool) = Pool::join(MACHINE.pool, now()) else { return true };
    let estimate = History::open().estimate(subject, 0, guess);
    let hold = move |pool: &mut Pool| {
        let bytes = (2 * estimate).saturating_sub(tree::resident_bytes(getpid()));
        pool.hold(Share { bytes, ..Share::default() });
    };
    hold(&mut pool);
    // The third is for the next job of the build.
    let wanted = pool.held_by_others().bytes.saturating_add(3 * estimate + LOW_MEMORY);
    if pool.another_lacks_memory() || wanted > MACHINE.memory.available() {
        return false;
    }
    let watch = move || {
        while !pool.another_lacks_memory() && MACHINE.memory.available() >= LOW_MEMORY {
            hold(&mut pool);
            thread::sleep(pool.pause());
        }
        let _ = kill_current_process_group(Signal::KILL);
        process::abort()
    };
    thread::Builder::new().spawn(watch).is_ok()
}
