//! Where jobs read and write, and how their outputs reach the user.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt, symlink};

use crate::harness::{Background, Bench, make_fifo};

#[test]
fn an_output_is_staged_under_its_name_and_read_where_it_is_published() {
    let bench = Bench::new();
    let plan = r#"a <generated=text >out=a.o : [ ! -e a.o ] && cp $1 $2; case $2 in "$TMPDIR"/*/a.o) ;; *) exit 1; esac
        b <a.o >out=b.o : [ $1 = a.o ] && cat $1 > $2"#;
    bench.finish(&mut bench.shell("umask 027; exec \"$DRIVER\"", plan)).ok();
    assert_eq!(bench.read("b.o"), b"text");
    assert_eq!(fs::metadata(bench.path("b.o")).unwrap().mode() & 0o777, 0o640);
    assert_eq!(bench.files(), ["a.o", "b.o", "reports"]);
}

#[test]
fn an_output_crosses_file_systems() {
    let bench = Bench::new();
    let other = tempfile::tempdir_in("/dev/shm").unwrap();
    let device = |path| fs::metadata(path).unwrap().dev();
    assert_ne!(device(other.path()), device(&bench.tmp()), "TMPDIR must not be in /dev/shm");
    bench.write("a", "old");
    let plan = "a >out=a >out=b : echo new | tee $1 > $2; chmod 751 $1";
    bench.finish(bench.driver(plan).env("TMPDIR", other.path())).ok();
    assert_eq!([bench.read("a"), bench.read("b")], [b"new\n"; 2]);
    assert_eq!(fs::metadata(bench.path("a")).unwrap().mode() & 0o777, 0o751);
    assert_eq!(bench.files(), ["a", "b", "reports"]);
    assert_eq!(fs::read_dir(other.path()).unwrap().count(), 0);
}

#[test]
fn a_fifo_is_written_into_in_plan_order_and_kept() {
    let bench = Bench::new();
    let fifo = make_fifo(bench.path("fifo"));
    let plan = "a >out=fifo : meet c; echo a > $1\nb >out=fifo : echo b > $1\nc <fifo : meet; grep -q b $1";
    let script = "exec 7<> fifo; \"$DRIVER\" && head -n 2 <&7";
    assert_eq!(bench.finish(&mut bench.shell(script, plan)).ok().stdout(), "a\nb\n");
    assert!(fs::metadata(fifo).unwrap().file_type().is_fifo());
}

#[test]
fn links_to_devices_and_descriptors_are_written_through() {
    let bench = Bench::new();
    symlink("/dev/null", bench.path("null")).unwrap();
    symlink("/proc/self/fd/1", bench.path("stdout")).unwrap();
    bench.write("log", "old\n");
    let plan = "a >out=null >out=stdout : echo new | tee $1 > $2";
    bench.finish(&mut bench.shell("exec \"$DRIVER\" >> log", plan)).ok();
    assert_eq!(bench.read_text("log"), "old\nnew\n");
    assert!(bench.path("null").is_symlink() && bench.path("stdout").is_symlink());
}

#[test]
fn a_full_device_is_an_error() {
    let bench = Bench::new();
    symlink("/dev/full", bench.path("full")).unwrap();
    bench.drive("a >out=full : echo a > $1").fails_with("output file 'full': No space left");
}

#[test]
fn an_unwritable_destination_is_refused_before_any_job_starts() {
    let bench = Bench::new();
    bench.write("folder/file", "");
    for (path, cause) in [
        ("missing/a.o", "No such file"),
        ("missing/", "No such file"),
        ("folder", "Is a directory"),
        ("folder/file/a.o", "Not a directory"),
        (&"n".repeat(300), "File name too long"),
    ] {
        for kind in ["out", "inplace"] {
            let plan = format!("a >tmp=t : touch started\nb <t >{kind}={path} : true");
            bench
                .drive(&plan)
                .fails_with(&format!("unable to write output file '{path}': {cause}"));
        }
    }
    assert_eq!(bench.files(), ["folder/file"]);
}

#[test]
fn a_destination_that_vanishes_is_an_error() {
    let bench = Bench::new();
    fs::create_dir(bench.path("build")).unwrap();
    bench.drive("a >out=build/a.o : touch $1; rmdir build").fails_with("output file 'build/a.o'");
    assert_eq!(bench.reports(), "a!");
}

#[test]
fn a_job_need_not_write_its_outputs() {
    let bench = Bench::new();
    bench.drive("a >out=a.o >stdout=s >tmp=t : true").ok();
    assert_eq!(bench.files(), ["reports"]);
}

#[test]
fn jobs_that_share_an_output_path_act_as_if_run_in_order() {
    let bench = Bench::new();
    fs::create_dir(bench.path("sub")).unwrap();
    let plan = "a >out=k.s : echo a > $1
        b <k.s >out=b.o : cp $1 $2
        c cost=99 >out=sub/../k.s : echo c > $1
        d cost=99 <sub/../k.s >out=d.o : cp $1 $2";
    bench.finish(bench.driver(plan).env("OFFCC_JOBS", "1")).ok();
    assert_eq!(["b.o", "d.o", "k.s"].map(|name| bench.read_text(name)), ["a\n", "c\n", "c\n"]);
}

#[test]
fn a_temporary_goes_when_its_last_reader_has_finished() {
    let plan = "a >tmp=t <generated=g : touch $1; echo $1 $2 > paths
        b <t >tmp=u : [ -e $1 ]
        c <u <t <g >tmp=v : [ -e $2 ] && [ -e $3 ]
        d <v : for path in $(cat paths); do [ ! -e $path ] || exit 1; done";
    Bench::new().drive(plan).ok();
}

#[test]
fn every_job_of_every_plan_reads_all_of_standard_input() {
    let bench = Bench::new();
    let plan = "a stdin : meet b; cat\nb stdin : cat; meet\nc : cat\n---\nd stdin : cat";
    let finished = bench.finish(&mut bench.shell("echo in | \"$DRIVER\"", plan));
    assert_eq!(finished.ok().stdout(), "in\nin\nin\n");
}

#[test]
fn plans_on_one_runner_do_not_share_temporaries() {
    let plan = "a >tmp=t : [ ! -e $1.side ] && touch $1.side && mktemp > /dev/null\n";
    Bench::new().drive(&format!("{plan}---\n{plan}")).ok();
}

#[test]
fn a_relative_tmpdir_becomes_absolute_and_a_missing_one_is_named() {
    let bench = Bench::new();
    bench.finish(bench.driver("a >tmp=t : cd / && touch $1").env("TMPDIR", "../tmp")).ok();
    let finished = bench.finish(bench.driver("a : true").env("TMPDIR", "missing"));
    finished.fails_with("unable to make a temporary folder in 'missing': No such file");
}

#[test]
fn a_long_command_line_goes_through_response_files() {
    let bench = Bench::new();
    bench.script("tool", r#"echo $FROM_CALLER $# $1 "<$3>" $(wc -c < ${2#@}) $(cat ${4#@})"#);
    let words = "program=./tool text=first long text= text=a\"b";
    let stdout = bench.drive(&format!("a capture {words}\nb {words}")).ok().stdout();
    let expected = r#"exit status: 0, [kept 4 first <> 3145731 \"a\\\"b\"\n], []
4 first <> 3145731 "a\"b"
"#;
    assert_eq!(stdout, expected);
}

#[test]
fn a_query_returns_its_status_and_output() {
    let bench = Bench::new();
    let finished = bench.drive("a capture : mktemp > /dev/null; echo out; echo err >&2; exit 3");
    assert_eq!(finished.ok().stdout(), "exit status: 3, [out\\n], [err\\n]\n");
    bench.drive("a capture program=./absent").fails_with("unable to execute './absent': No such");
}

#[test]
fn runs_that_start_and_sweep_together_keep_their_folders() {
    let bench = Bench::new();
    let plan = "a <generated=g >tmp=t : [ -s $1 ] && : > $2";
    let script = "for i in $(seq 40); do \"$DRIVER\" || exit; done";
    let loops = [(); 4].map(|()| Background::start(&mut bench.shell(script, plan)));
    assert!(loops.into_iter().all(|run| run.wait().success()));
    bench.assert_clean();
}
