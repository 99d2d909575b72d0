//! What a failed job does to the others, and how it is told.

use std::fs;

use crate::harness::{Bench, assert_dies, make_fifo};

#[test]
fn the_error_names_the_job_and_how_it_ended() {
    let bench = Bench::new();
    for (job, message) in [
        (": exit 255", "job 1: b failed with exit code 255\n"),
        (": kill -KILL $$", "job 1: b was killed by SIGKILL (out of memory?)\n"),
        (": kill -TERM $$", "job 1: b was killed by SIGTERM\n"),
        ("program=./absent", "job 1: unable to execute './absent' (b): No such file"),
    ] {
        bench.drive(&format!("a : true\nb {job}")).fails_with(message);
    }
}

#[test]
fn a_failure_stops_the_others_and_only_finished_jobs_are_reported() {
    let bench = Bench::new();
    let plan = "killed >out=killed.o : echo noise >&2; touch $1; hang
        early >tmp=t : echo warning >&2
        failed <t >tmp=u : await '[ -e killed.pid ]'; echo error >&2; exit 2
        unstarted <u : touch started";
    let stderr = bench.drive(plan).fails_with("exit code 2").stderr();
    assert_eq!(stderr, "warning\nerror\njob 2: failed failed with exit code 2\n");
    assert_eq!(bench.reports(), "early failed!");
    assert_eq!(bench.files(), ["killed.pid", "reports"]);
    assert_dies(bench.hanging("killed"));
}

#[test]
fn in_order_a_failure_waits_for_earlier_jobs_and_theirs_comes_first() {
    let bench = Bench::new();
    let plan = "slow >tmp=t : await '[ -e late.here ]'; sleep 0.1; echo warning >&2; touch $1
        check <t : echo first >&2; exit 2
        output >out=a.o : touch $1
        late >tmp=u : echo second >&2; touch late.here; exit 3";
    let finished = bench.finish(bench.driver(plan).env("IN_ORDER", "1"));
    assert_eq!(finished.stderr(), "warning\nfirst\njob 1: check failed with exit code 2\n");
    assert_eq!(bench.files(), ["late.here", "reports"]);
}

#[test]
fn grandchildren_are_asked_to_stop_and_stubborn_ones_are_killed() {
    let bench = Bench::new();
    bench.script("polite", "trap 'touch asked; exit' TERM; touch polite.here; sleep 30 & wait");
    let plan = "wrapper : ./polite; true
        stubborn : trap '' TERM; sleep 30 & echo $! > grandchild.pid; hang
        failed : meet polite; await '[ -e stubborn.pid ]'; exit 1";
    bench.drive(plan).fails_with("failed failed");
    assert!(bench.path("asked").exists());
    assert_dies(bench.hanging("stubborn"));
    assert_dies(bench.hanging("grandchild"));
}

#[test]
fn a_job_in_a_group_of_its_own_is_stopped_too() {
    let bench = Bench::new();
    bench.script("slow", "echo $$ > slow.pid; exec sleep 30");
    let plan = "a : exec timeout 30 ./slow\nb : await '[ -s slow.pid ]'; exit 1";
    bench.drive(plan).fails_with("b failed");
    assert_dies(bench.hanging("slow"));
}

#[test]
fn an_old_output_survives_a_failure() {
    let bench = Bench::new();
    bench.write("a.o", "old");
    let finished = bench.drive("a >out=a.o >stdout=s : echo partial | tee $1 > $2; exit 1");
    assert_eq!(finished.fails_with("a failed").stdout(), "");
    assert_eq!(bench.read("a.o"), b"old");
}

#[test]
fn an_output_in_place_goes_only_if_its_job_started_and_did_not_succeed() {
    let bench = Bench::new();
    make_fifo(bench.path("fifo"));
    fs::write(bench.path("unstarted"), "old").unwrap();
    let plan = "a >inplace=good : [ $1 = good ] && touch $1
        b >inplace=killed : touch $1; hang
        c <good >inplace=failed >inplace=fifo : touch $2; await '[ -e b.pid ]'; exit 1
        d <failed >inplace=unstarted : true";
    bench.drive(plan).fails_with("c failed");
    assert_eq!(bench.files(), ["b.pid", "fifo", "good", "reports", "unstarted"]);
}

#[test]
fn a_runner_can_run_another_plan_after_a_failure() {
    let bench = Bench::new();
    let plan = "a : hang\nb : exit 1\n---\nc : meet d\nd : meet c";
    bench.finish(bench.driver(plan).env("KEEP_GOING", "1")).ok();
    assert_eq!(bench.reports(), "b! c d");
}
