use std::path::Path;

use super::*;

const ONE_SLOT: Limits = Limits { slots: Some(1), bytes: None };
const JOB: Share = Share { slots: 1, demand: 1, jobs: 1, bytes: 600 };

fn join(folder: &Path, started: u64) -> Pool {
    Pool::join_in(Table::open_in(folder.into()).unwrap(), 1, started).unwrap()
}

/// As a run does it.
fn take(pool: &mut Pool, wanted: Share, limits: Limits) -> bool {
    let is_taken = pool.try_take(wanted, limits);
    pool.hold(if is_taken { wanted } else { Share::default() });
    is_taken
}

fn was_woken(pool: &Pool) -> bool {
    pool.wakeups.as_ref().unwrap().read(&mut [0; 9]).is_ok()
}

#[test]
fn a_free_slot_wakes_only_the_oldest_run_and_goes_to_it() {
    let folder = tempfile::tempdir().unwrap();
    let mut holder = join(folder.path(), 0);
    assert!(take(&mut holder, JOB, ONE_SLOT));
    let mut queue = Vec::from_iter((1..=50).rev().map(|started| join(folder.path(), started)));
    assert!(queue.iter_mut().rev().all(|run| !take(run, JOB, ONE_SLOT)));
    assert_eq!([queue[49].pause(), queue[0].pause()], [SHORTEST_PAUSE, LONGEST_PAUSE]);
    drop(holder);
    while let Some(mut oldest) = queue.pop() {
        assert!(was_woken(&oldest) && !queue.iter().any(was_woken));
        assert!(!queue.first_mut().is_some_and(|youngest| take(youngest, JOB, ONE_SLOT)));
        assert!(take(&mut oldest, JOB, ONE_SLOT));
    }
}

#[test]
fn one_job_always_runs_and_small_ones_do_not_pass_one_that_lacks_memory() {
    let folder = tempfile::tempdir().unwrap();
    let [mut first, mut large, mut small] = [1, 2, 3].map(|started| join(folder.path(), started));
    let limits = |bytes| Limits { slots: Some(9), bytes: Some(bytes) };
    assert!(take(&mut first, JOB, limits(&|| 0)));
    assert!(!take(&mut large, JOB, limits(&|| 1000)));
    let under_make = Limits { slots: None, bytes: Some(&|| 1000) };
    assert!(!take(&mut small, Share { bytes: 1, ..JOB }, under_make));
    first.hold(Share { bytes: 300, ..JOB });
    assert!(take(&mut large, JOB, limits(&|| 1000)));
    assert!(was_woken(&small) && take(&mut small, Share { bytes: 1, ..JOB }, under_make));
}

#[test]
fn a_record_that_is_not_renewed_or_is_another_pools_does_not_count() {
    let folder = tempfile::tempdir().unwrap();
    let [mut holder, mut other] = [1, 2].map(|started| join(folder.path(), started));
    assert!(take(&mut holder, JOB, ONE_SLOT) && !take(&mut other, JOB, ONE_SLOT));
    for record in [Record { expires: now() - 1, ..holder.own }, Record { pool: 2, ..holder.own }] {
        holder.table.write(holder.number, &record);
        assert!(take(&mut other, JOB, ONE_SLOT));
    }
}
