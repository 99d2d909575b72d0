//! How many jobs run at once under make, in the pool and with caps.

use std::io::Write;
use std::thread::available_parallelism;

use offcc_testkit::{Finished, program};
use rustix::process::Signal;

use crate::harness::{Background, Bench, eventually, make_fifo};

fn processors() -> usize {
    available_parallelism().unwrap().get()
}

/// `count` jobs, named `{prefix}0` and up, that run `script`.
fn jobs(prefix: &str, count: usize, script: &str) -> String {
    (0..count).map(|index| format!("{prefix}{index} : {script}\n")).collect()
}

/// Jobs that succeed only if all `count` of them run at once.
fn meeting(count: usize) -> String {
    jobs("m", count, &(0..count).fold("meet".to_owned(), |text, index| format!("{text} m{index}")))
}

/// A plan that succeeds only with exactly `count` slots.
fn exactly(count: usize) -> String {
    meeting(count) + &jobs("n", count + 1, &format!("at_most {count}"))
}

fn make(bench: &Bench, flag: &str, recipe: &str, plan: &str) -> Finished {
    bench.write("Makefile", format!("all:\n\t{recipe}\n"));
    let script = format!("exec {} -s {flag}", program("make").display());
    bench.finish(bench.shell(&script, plan).env_remove("MAKEFLAGS"))
}

#[test]
fn a_fifo_jobserver_sets_the_count() {
    Bench::new().drive(&exactly(4)).ok();
}

#[test]
fn make_sets_the_count_and_gets_its_tokens_back() {
    let count = processors() + 1;
    let finished = make(&Bench::new(), &format!("-j{count}"), "+\"$$DRIVER\"", &exactly(count));
    // Make complains here if a token is missing.
    assert_eq!(finished.ok().stderr(), "");
}

#[test]
fn make_without_a_jobserver_for_us_leaves_it_to_the_pool() {
    // Make 4.3 names descriptors that it has closed. Later ones offer a fifo, which is cut off here.
    let recipe = r#"MAKEFLAGS="$${MAKEFLAGS%%=fifo*}" "$$DRIVER""#;
    for flag in ["-j1".to_owned(), format!("-j{}", processors() + 2)] {
        make(&Bench::new(), &flag, recipe, &exactly(processors())).ok();
    }
}

#[test]
fn descriptors_and_paths_that_are_no_jobserver_are_left_alone() {
    for address in ["0,1", "7,7", "3,4", "-2,-2", "fifo:file", "fifo:missing", "nonsense"] {
        let bench = Bench::new();
        bench.write("file", "text");
        let script = "echo text | { \"$DRIVER\" 7<> file && cat; }";
        let mut command = bench.shell(script, &meeting(processors()));
        command.env("MAKEFLAGS", format!("-j9 --jobserver-auth={address}"));
        assert_eq!(bench.finish(&mut command).ok().stdout(), "text\n", "{address}");
        assert_eq!(bench.read("file"), b"text");
    }
}

#[test]
fn tokens_are_picked_up_when_they_come_and_returned_when_nothing_is_ready() {
    let bench = Bench::new();
    let tokens = bench.take_tokens();
    let driver = Background::start(&mut bench.driver("a : meet test\nb : meet"));
    bench.await_file("a.here");
    (&bench.jobserver).write_all(&tokens[..1]).unwrap();
    bench.await_file("b.here");
    eventually("the token's return", || bench.take_tokens() == tokens[..1]);
    bench.write("test.here", "");
    assert!(driver.wait().success());
}

#[test]
fn the_smaller_cap_wins() {
    for (variable, argument, count) in [("2", "3", 2), ("3", "1", 1), ("", "3", 3), ("9", "9", 4)] {
        let bench = Bench::new();
        let mut command = bench.driver(&exactly(count));
        bench.finish(command.env("OFFCC_JOBS", variable).env("MAX_JOBS", argument)).ok();
    }
}

#[test]
fn more_tokens_than_descriptors_do_no_harm() {
    let bench = Bench::new();
    (&bench.jobserver).write_all(&[b'+'; 100]).unwrap();
    let plan = jobs("n", 40, "at_most 8");
    Finished::of(&mut bench.shell("ulimit -n 80; exec \"$DRIVER\"", &plan)).ok();
}

#[test]
fn a_bad_cap_is_named() {
    let bench = Bench::new();
    for value in ["0", "-1", "many"] {
        let finished = bench.finish(bench.driver("").env("OFFCC_JOBS", value));
        finished.fails_with(&format!("invalid value '{value}' in OFFCC_JOBS"));
    }
}

/// A run that has every slot of the pool.
fn fill_pool(bench: &Bench) -> Background {
    let holder = Background::start(&mut bench.pool_driver(&jobs("h", processors(), "hang")));
    bench.hanging(&format!("h{}", processors() - 1));
    holder
}

/// Starts a run, which gets this `number` in the pool, and waits until it has asked for a slot.
fn enqueue(bench: &Bench, number: usize, plan: &str) -> Background {
    let waiter = Background::start(&mut bench.pool_driver(plan));
    bench.await_file(&format!("../run/offcc/wake-{number}"));
    waiter
}

#[test]
fn even_a_first_job_waits_until_the_holder_ends_dies_or_is_stopped() {
    for signal in [Signal::TERM, Signal::KILL, Signal::STOP] {
        let bench = Bench::new();
        let holder = fill_pool(&bench);
        let plan = format!("first : [ -e freed ]\n---\n{}", meeting(processors()));
        let waiter = enqueue(&bench, 1, &plan);
        Finished::of(&mut bench.driver("under-make : sleep 0.1")).ok();
        bench.write("freed", "");
        holder.signal(signal);
        assert!(waiter.wait().success(), "{signal:?}");
    }
}

#[test]
fn a_stopped_run_in_the_queue_blocks_nobody() {
    let bench = Bench::new();
    let holder = fill_pool(&bench);
    let [stopped, next] = [1, 2].map(|number| enqueue(&bench, number, "a : true"));
    stopped.signal(Signal::STOP);
    holder.signal(Signal::TERM);
    assert!(next.wait().success());
    stopped.signal(Signal::CONT);
    assert!(stopped.wait().success());
}

#[test]
fn another_slurm_allocation_has_slots_of_its_own() {
    let bench = Bench::new();
    let _holder = fill_pool(&bench);
    let mut other = bench.pool_driver(&meeting(processors()));
    assert!(Background::start(other.env("SLURM_JOB_ID", "7")).wait().success());
}

#[test]
fn cargos_jobserver_comes_before_that_of_make() {
    let bench = Bench::new();
    let script =
        "CARGO_MAKEFLAGS=$MAKEFLAGS MAKEFLAGS=--jobserver-auth=fifo:empty exec \"$DRIVER\"";
    make_fifo(bench.path("empty"));
    bench.finish(&mut bench.shell(script, &exactly(4))).ok();
}

#[test]
fn a_worker_that_has_announced_its_outputs_frees_its_readers_and_has_succeeded() {
    // This driver starts before `main`, and would die of SIGPIPE if a worker ended first.
    let read_request = "head -c 8 > /dev/null";
    let announce = r"printf 'W\005\0\0\0\0\0\0\0ke' >&0; sleep 0.02; echo pt >&0";
    for (reader, said) in [
        ("exit 1", "kept\njob 1: b failed with exit code 1\n"),
        ("kill -KILL $(cat a.pid); sleep 0.05; cat $1 >&2", "kept\ntext\n"),
    ] {
        let bench = Bench::new();
        let plan = format!(
            "a >tmp=t : echo text > $1; {announce}; hang\nb <t : {read_request}; await '[ -e a.pid ]'; {reader}"
        );
        let finished = bench.finish(bench.driver(&plan).env("WORKERS", "1").env("OFFCC_JOBS", "1"));
        assert_eq!(finished.stderr(), said);
    }
}

#[test]
fn the_own_slot_of_another_run_counts() {
    let bench = Bench::new();
    let _other = Background::start(&mut bench.pool_driver("other : hang"));
    bench.hanging("other");
    Finished::of(&mut bench.pool_driver(&exactly((processors() - 1).max(1)))).ok();
}

#[test]
fn an_unusable_pool_folder_does_not_stop_the_build() {
    for obstacle in ["../run/offcc", "../run/offcc/pool/file", "../run/offcc/wake-0"] {
        let bench = Bench::new();
        bench.write(obstacle, "");
        bench.finish(&mut bench.pool_driver("a : true\nb : true")).ok();
        assert_eq!(bench.reports(), "a b");
    }
}

const NESTED: &str = "outer : unset MAX_JOBS; PLAN_FILE=inner exec \"$DRIVER\"\n";

#[test]
fn a_nested_run_has_the_whole_pool() {
    let bench = Bench::new();
    bench.write("inner", exactly(processors()));
    bench.finish(&mut bench.pool_driver(NESTED)).ok();
}

#[test]
fn a_nested_run_inherits_the_jobserver() {
    let (bench, count) = (Bench::new(), processors() + 1);
    bench.write("inner", exactly(count));
    assert_eq!(make(&bench, &format!("-j{count}"), "+\"$$DRIVER\"", NESTED).ok().stderr(), "");
}

#[test]
fn a_cap_covers_a_run_and_its_nested_runs_together() {
    let bench = Bench::new();
    bench.write("inner", format!("first : meet sibling\n---\n{}---\nlast : meet", exactly(2)));
    let plan = format!("{NESTED}sibling : meet last");
    bench.finish(bench.driver(&plan).env("MAX_JOBS", "3")).ok();
}
