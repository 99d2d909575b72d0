//! The order in which jobs start and are reported.

use crate::harness::Bench;

#[test]
fn the_longest_remaining_path_starts_first() {
    let bench = Bench::new();
    let plan = "a cost=5 : echo $0 >> log
        b cost=5 : echo $0 >> log
        c cost=1 >tmp=t : echo $0 >> log
        d cost=9 <t : echo $0 >> log
        e cost=7 : echo $0 >> log";
    bench.finish(bench.driver(plan).env("OFFCC_JOBS", "1")).ok();
    assert_eq!(bench.read_text("log"), "c\nd\ne\na\nb\n");
    assert_eq!(bench.reports(), "a b c d e");
}

#[test]
fn reports_keep_plan_order_when_jobs_end_in_reverse() {
    let bench = Bench::new();
    let plan = "a >stdout=a : meet c; echo A > $1; echo a >&2
        b >stdout=b >tmp=t : echo B > $1; echo b >&2
        c <t : meet; echo C; echo c >&2";
    let finished = bench.drive(plan).ok();
    assert_eq!([finished.stdout(), finished.stderr()], ["A\nB\nC\n", "a\nb\nc\n"]);
}

#[test]
fn a_report_does_not_wait_for_later_jobs() {
    Bench::new().drive("a : true\nb : await 'grep -qs a reports'").ok();
}

#[test]
fn large_output_on_both_pipes_arrives_whole() {
    let script = "head -c 3000000 /dev/zero >&2; head -c 3000000 /dev/zero; echo >/dev/stderr";
    let output = Bench::new().drive(&format!("a : {script}")).ok().output;
    assert_eq!((output.stdout.len(), output.stderr.len()), (3_000_000, 3_000_001));
}

#[test]
fn a_daemon_that_keeps_the_pipes_does_not_hold_up_the_plan() {
    let plan = "a >tmp=t : (meet b; touch saw-b) &\nb <t : meet; await '[ -e saw-b ]'";
    Bench::new().drive(plan).ok();
}

#[test]
fn a_long_plan_holds_few_descriptors_and_temporaries() {
    let bench = Bench::new();
    let count = "set -- \"${1%/*}\"/*; [ $# -le 260 ]";
    let pair = |n| format!("w{n} cost=9 >tmp=t : : > $1; {count}\nr{n} <t : [ -e $1 ]\n");
    let plan: String = (0..400).map(pair).collect();
    bench.finish(&mut bench.shell("ulimit -n 80; exec \"$DRIVER\"", &plan)).ok();
    assert_eq!(bench.reports().split(' ').count(), 800);
}
