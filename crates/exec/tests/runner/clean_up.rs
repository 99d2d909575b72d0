//! Signals, and sweeping up after the one that cannot be caught.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;

use offcc_testkit::Finished;
use rustix::process::Signal;

use crate::harness::{Background, Bench, assert_dies, eventually, make_fifo, state};

const BUSY_PLAN: &str = "a >out=a.o : touch $1; mktemp > /dev/null; hang
    b >inplace=b.o : touch $1; sleep 30 & echo $! > grandchild.pid; hang";

#[track_caller]
fn interrupt(bench: &Bench, driver: Background, signal: Signal) {
    driver.signal(signal);
    assert_eq!(driver.wait().signal(), Some(signal.as_raw()));
    bench.assert_clean();
}

#[test]
fn a_signal_leaves_no_child_temporary_output_or_token() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let bench = Bench::new();
        let driver = Background::start(&mut bench.driver(BUSY_PLAN));
        let children = ["a", "b", "grandchild"].map(|label| bench.hanging(label));
        interrupt(&bench, driver, signal);
        children.into_iter().for_each(assert_dies);
        assert_eq!(bench.files(), ["a.pid", "b.pid", "grandchild.pid"]);
    }
}

#[test]
fn a_signal_ends_a_query() {
    let bench = Bench::new();
    let driver = Background::start(&mut bench.driver("a capture : hang"));
    let child = bench.hanging("a");
    interrupt(&bench, driver, Signal::TERM);
    assert_dies(child);
}

#[test]
fn a_signal_ends_a_wait_for_standard_input_or_a_fifo() {
    for job in ["b stdin : cat", "b >out=fifo : echo b > $1"] {
        let bench = Bench::new();
        make_fifo(bench.path("fifo"));
        let driver = Background::start(bench.driver(job).stdin(Stdio::piped()));
        let threads = format!("/proc/{}/task", driver.0.id());
        eventually("the copying thread", || fs::read_dir(&threads).unwrap().count() == 2);
        interrupt(&bench, driver, Signal::INT);
    }
}

#[test]
fn a_signal_reaches_the_jobs_of_a_nested_run() {
    let bench = Bench::new();
    bench.write("inner", "x : trap '' TERM; hang\ny : hang");
    let driver = Background::start(&mut bench.driver("a : PLAN_FILE=inner \"$DRIVER\"; true"));
    let children = ["x", "y"].map(|label| bench.hanging(label));
    interrupt(&bench, driver, Signal::TERM);
    children.into_iter().for_each(assert_dies);
}

#[test]
fn inherited_signal_settings_do_no_harm() {
    let bench = Bench::new();
    let script = "exec env --ignore-signal=HUP,CHLD --block-signal=CHLD \"$DRIVER\"";
    let plan = "a >tmp=t : kill -HUP $PPID; exec >&- 2>&-; sleep 0.05\nb <t : exit 3";
    bench.finish(&mut bench.shell(script, plan)).fails_with("b failed with exit code 3");
}

#[test]
fn jobs_pause_and_continue_with_the_driver() {
    let bench = Bench::new();
    let driver = Background::start(&mut bench.driver("a : hang"));
    let processes = [bench.hanging("a"), driver.0.id()];
    driver.signal(Signal::TSTP);
    eventually("the pause", || processes.map(state) == [Some('T'); 2]);
    driver.signal(Signal::CONT);
    eventually("the end of the pause", || processes.map(state) == [Some('S'); 2]);
    interrupt(&bench, driver, Signal::TERM);
}

#[test]
fn sigkill_takes_the_children_along_and_a_later_run_sweeps() {
    let bench = Bench::new();
    bench.write("inner", "x : echo $TMPDIR > inner-folder; hang");
    let plan = "a : echo $TMPDIR > outer-folder; sleep 30 & echo $! > grandchild.pid; hang
        b : PLAN_FILE=inner exec \"$DRIVER\"";
    let driver = Background::start(&mut bench.driver(plan));
    let children = ["a", "x", "grandchild"].map(|label| bench.hanging(label));
    let folders = ["outer-folder", "inner-folder"];
    let folders = folders.map(|name| PathBuf::from(bench.read_text(name).trim()));
    // The state that a kill in the middle of a copy between file systems leaves.
    let siblings = [".outer", ".inner"].map(|name| bench.write(name, "partial"));
    for (sibling, folder) in siblings.iter().zip(&folders) {
        symlink(sibling, folder.join(".sibling")).unwrap();
    }
    let left = || folders.iter().chain(&siblings).filter(|path| path.exists()).count();

    Finished::of(&mut bench.driver("")).ok();
    assert_eq!(left(), 4, "a live run must be left alone");
    driver.signal(Signal::KILL);
    driver.wait();
    children.into_iter().for_each(assert_dies);
    assert_eq!(left(), 4);
    Finished::of(&mut bench.driver("")).ok();
    assert_eq!((left(), bench.litter()), (0, vec![]));
}

#[test]
fn a_file_in_the_way_of_the_shared_parent_does_not_stop_the_build() {
    let bench = Bench::new();
    let obstacle = bench.tmp().join(format!("offcc-runs-{}", rustix::process::geteuid().as_raw()));
    fs::write(&obstacle, "").unwrap();
    Finished::of(&mut bench.driver("a >tmp=t : touch $1")).ok();
    assert_eq!(bench.litter(), [obstacle]);
}
