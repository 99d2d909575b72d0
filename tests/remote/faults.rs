//! A server that is down, slow, restarted or wrong costs one warning, and never the build.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::time::Duration;
use std::{fs, thread};

use bstr::ByteSlice;
use offcc_testkit::{Fault, Finished, Proxy, Server, wait_until};
use rustix::process::{Pid, Signal, kill_process};

use crate::project::Project;

/// With no optimiser there is no back end to send, so a new server needs only `ptxas`.
const PTXAS: &str =
    "--offload-arch=sm_80 --offload-device-only -Xclang -disable-llvm-passes -c a.cu";
const WHOLE: &str = "--offload-arch=sm_80,sm_90 -c a.cu";

#[track_caller]
fn assert_one_warning(warnings: &[String], url: &str) {
    let is_right = |line: &String| line.contains(&format!("building without {url} for 60 s: "));
    assert!(matches!(warnings, [only] if is_right(only)), "{warnings:?}");
}

#[track_caller]
fn assert_interrupt_ends(build: Child, project: &Project) {
    kill_process(Pid::from_child(&build), Signal::INT).unwrap();
    let output = build.wait_with_output().unwrap();
    assert_eq!((output.status.signal(), &output.stderr[..]), (Some(2), &b""[..]));
    assert!(!project.path("out").exists() && project.litter().is_empty());
}

#[test]
fn a_dead_server_costs_one_warning_and_is_left_alone_until_the_doctor_finds_it_well() {
    let mut server = Server::start();
    let proxy = Proxy::start(server.port());
    let project = Project::new("dead", &proxy.url()).with("OFFCC_REMOTE_MODE", "cache");
    server.kill();
    assert_one_warning(&project.build_with_warnings(WHOLE), &proxy.url());
    assert_eq!(project.stats()["remote"]["kinds"]["device pass"]["fell_back"], 2);

    let connections = proxy.connections();
    project.set_factor(3);
    project.build(PTXAS);
    assert_eq!(proxy.connections(), connections);
    assert!(project.doctor().starts_with("  problem  grpc://"));

    server.restart();
    assert!(project.doctor().contains("ok       writes to its cache"));
    project.set_factor(4);
    project.build(PTXAS);
    assert_eq!(project.stats()["remote"]["kinds"]["ptxas"]["published"], 1);
}

#[test]
fn a_server_that_fails_in_the_middle_of_a_job_does_not_fail_the_build() {
    const SECRET: &str = "open-sesame-0451";
    let mut server = Server::start();
    let proxy = Proxy::start(server.port());
    let new_project = || {
        let project = Project::new("middle", &proxy.url()).with("OFFCC_JOBS", "1");
        let project =
            project.with("OFFCC_REMOTE_HEADERS", &format!("authorization=Bearer {SECRET}"));
        project.with("CUDA_TOKEN", SECRET)
    };
    let project = new_project();
    let executed = ["device pass: unused", "ptxas: executed"];

    proxy.set_times(Fault::Drop, 2);
    project.build(PTXAS);
    assert_eq!((project.results(), proxy.strikes()), (executed.map(String::from).into(), 2));
    assert_eq!(server.evict(|blob| blob.contains_str(SECRET)), 0);
    assert!(!project.read("trace.json").contains_str(SECRET));

    // Everything is sent again, the tool too.
    assert!(server.evict(|_| true) > 5);
    project.set_factor(3);
    project.build(PTXAS);
    assert_eq!(project.results(), executed);

    project.set_factor(4);
    proxy.set(Fault::Delay(Duration::from_millis(50)));
    let before = proxy.connections();
    let warnings = thread::scope(|scope| {
        let build = scope.spawn(|| project.build_with_warnings(PTXAS));
        wait_until("ptxas's worker connects", || proxy.connections() >= before + 2);
        let strikes = proxy.strikes();
        wait_until("it is under way", || proxy.strikes() >= strikes + 3 || build.is_finished());
        server.restart();
        build.join().unwrap()
    });
    // On a busy machine the restart may outlast the retries.
    if warnings.is_empty() {
        assert_eq!(project.results(), executed);
    } else {
        assert_one_warning(&warnings, &proxy.url());
    }

    proxy.set(Fault::Corrupt);
    let project = new_project();
    project.set_factor(6);
    assert_one_warning(&project.build_with_warnings(PTXAS), &proxy.url());
}

#[test]
fn a_job_that_is_out_holds_its_turn_until_an_interrupt_or_a_crash_ends_it() {
    let mut server = Server::start();
    let project = Project::new("running", &server.url());
    // This `ptxas` is the real one here, and on a worker it sleeps where we can see it.
    let mark = format!("600.000{}", fastrand::u64(..));
    let real = project.llvm.cuda().join("bin/ptxas");
    let source = format!(
        r#"#include <unistd.h>
        int main(int count, char** words) {{
            if (access("a.cu", F_OK)) return execl("/bin/sleep", "sleep", "{mark}", NULL);
            return execv({real:?}, words);
        }}"#
    );
    project.write("ptxas.c", source);
    project.run("cc", ["ptxas.c", "-o", "ptxas"]).ok();
    let sleeper = format!("sleep\0{mark}\0").into_bytes();
    let is_running = || {
        let mut processes = fs::read_dir("/proc").unwrap().flatten();
        processes.any(|it| fs::read(it.path().join("cmdline")).is_ok_and(|it| it == sleeper))
    };
    let args = &format!("{PTXAS} --ptxas-path=./ptxas");

    let build = project.remote_command(args).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the job runs there", is_running);
    let limits = [("JOBS", "1"), ("QUEUE_TIMEOUT", "0.01"), ("RUN_TIMEOUT", "60")];
    let limits = limits.map(|(name, value)| (format!("OFFCC_REMOTE_{name}"), value));
    assert_eq!(Finished::of(project.remote_command(args).envs(limits)).ok().stderr(), "");
    assert_eq!(project.results(), ["ptxas: unused"], "it got no turn");
    fs::remove_file(project.path("out")).unwrap();
    assert_interrupt_ends(build, &project);
    wait_until("the job is cancelled", || !is_running());

    let warnings = thread::scope(|scope| {
        let build = scope.spawn(|| project.build_with_warnings(args));
        wait_until("the job runs there", is_running);
        server.kill();
        build.join().unwrap()
    });
    assert_one_warning(&warnings, &server.url());
    assert_eq!(project.results(), ["ptxas: fell_back"]);
}

#[test]
fn a_silent_server_is_given_up_on_and_an_interrupt_does_not_wait_for_it() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    proxy.set(Fault::Stall);
    let project = Project::new("silent", &proxy.url()).with("OFFCC_REMOTE_TIMEOUT", "600");
    let build = project.remote_command(WHOLE).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("it connects", || proxy.connections() > 0);
    assert_interrupt_ends(build, &project);

    let project = project.with("OFFCC_REMOTE_TIMEOUT", "0.2");
    assert_one_warning(&project.build_with_warnings(WHOLE), &proxy.url());
}

#[test]
fn a_wrong_setting_is_an_error_before_any_job() {
    let project = Project::new("wrong", "127.0.0.1:1");
    Finished::of(&mut project.remote_command(WHOLE)).fails_with("invalid value in OFFCC_REMOTE");
}
