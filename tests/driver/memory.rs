//! Passes start only where there is memory, and one that is killed among others runs again.
//!
//! Files in the sandbox stand in for the kernel's memory accounting, and hooks for the OOM killer.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use offcc_testkit::{Finished, Llvm, wait_until};

use crate::project::{OFFCC, Project};

const AWAIT: &str =
    "await() { for _ in $(seq 1200); do eval \"$1\" && return; sleep 0.05; done; exit 8; }";
const ALONE: &str = "mkdir busy || exit 9; sleep 0.1; rmdir busy";
const MEET: &str = "touch met.$PASS; await '[ -e met.sm_80 -a -e met.host ]'";

/// A machine with seven spare slots, in a cgroup that has `mebibytes` left.
struct Machine {
    project: Project,
    _jobserver: File,
}

impl Machine {
    fn with(mebibytes: u64) -> Self {
        let project = Project::new(Llvm::V22);
        project.write("root/proc/meminfo", "MemAvailable: 999999999 kB\n");
        project.write("root/proc/self/cgroup", "0::/build\n");
        project.write("root/proc/self/mountinfo", "1 0 0:1 / /cg rw - cgroup2 cgroup2 rw\n");
        project.write("root/cg/build/memory.current", "0\n");
        project.write("root/cg/build/memory.max", (mebibytes << 20).to_string());
        project.hooked_clang(&format!("{AWAIT}\neval \"$HOOK\""));
        Self { _jobserver: project.jobserver(7), project }
    }

    fn command(&self, hook: &str, args: &str) -> Command {
        let mut command = self.project.command(OFFCC);
        command.arg("hooks/clang").args(self.project.args(args)).env("HOOK", hook);
        command.env("OFFCC_INTERNAL_MEMORY_ROOT", self.project.path("root"));
        command.env("MAKEFLAGS", self.project.makeflags()).env("OFFCC_CACHE", "off");
        command
    }

    fn start(&self, hook: &str, args: &str) -> Child {
        self.command(hook, args).stderr(Stdio::null()).spawn().unwrap()
    }

    fn run(&self, hook: &str, args: &str) -> Finished {
        Finished::of(&mut self.command(hook, args))
    }
}

#[test]
fn passes_take_turns_until_they_are_known_to_be_light() {
    let machine = Machine::with(1500);
    machine.run(ALONE, "--offload-arch=sm_80 -c a.cu").ok();
    machine.run(MEET, "--offload-arch=sm_80 -c a.cu").ok();
}

#[test]
fn four_architectures_finish_where_one_heavy_pass_fits() {
    let machine = Machine::with(300);
    let heavy = format!("dd if=/dev/zero of=/dev/null bs=250M count=1 status=none; {ALONE}");
    // Two plain passes would fit, so the second run shows that the heavy peaks were remembered.
    for hook in [&heavy, ALONE] {
        machine.run(hook, "--offload-arch=sm_75,sm_80,sm_86,sm_90 -c a.cu").ok();
    }
    assert_eq!(machine.project.archs_in("a.o"), ["sm_75", "sm_80", "sm_86", "sm_90"]);
}

#[test]
fn the_history_does_not_break_a_limit_on_the_size_of_files() {
    let project = Project::new(Llvm::V22);
    let mut command = project.command("prlimit");
    command.args(["--fsize=20000", OFFCC]).arg(project.llvm.tool("clang"));
    command.args(project.args("--offload-arch=sm_80 -c a.cu")).env("OFFCC_CACHE", "off");
    Finished::of(&mut command).ok();
}

#[test]
fn a_first_job_waits_for_what_another_command_has_yet_to_take_but_a_hit_does_not() {
    let (machine, compile) = (Machine::with(1500), "--offload-arch=sm_80 -c a.cu");
    let project = &machine.project;
    let hit = || {
        let mut command = project.offcc_command(&format!("{compile} -o hit.o"));
        // Its peaks must not lower the others' estimates.
        command.env("XDG_STATE_HOME", project.path("state"));
        Finished::of(command.env("OFFCC_INTERNAL_MEMORY_ROOT", project.path("root"))).ok()
    };
    hit();
    let mut holder = machine.start("touch holder; await false", compile);
    wait_until("its pass starts", || project.path("holder").exists());
    let mut waiter = machine.start("[ -e freed ] || exit 9", compile);
    wait_until("it is in the queue", || project.path("../run/offcc/wake-1").exists());
    hit();
    project.write("freed", "");
    holder.kill().unwrap();
    holder.wait().unwrap();
    assert!(waiter.wait().unwrap().success());
}

#[test]
fn the_younger_command_gives_way_when_memory_runs_out() {
    let (machine, compile) = (Machine::with(9000), "--offload-arch=sm_80 --offload-device-only -c");
    let project = &machine.project;
    project.write("b.cu", "");
    let hook =
        "echo $$ >> old; await '[ -s young ]'; echo 9999999999 > root/cg/build/memory.current
        await '[ ! -e /proc/$(cat young) ]'; touch old.done";
    let mut older = machine.start(hook, &format!("{compile} a.cu"));
    wait_until("its pass starts", || project.path("old").exists());
    let hook =
        "if [ -e young ]; then [ -e old.done ] || exit 9; else echo $$ > young; await false; fi";
    let said = machine.run(hook, &format!("{compile} b.cu")).ok().stderr();
    assert!(said.contains("of b.cu was killed"), "{said}");
    assert!(older.wait().unwrap().success());
    assert_eq!(project.read_text("old").lines().count(), 1);
}

#[test]
fn a_pass_killed_among_others_runs_again_alone_once() {
    let hook = |then: &str| {
        format!(
            "echo $PASS >> started; {MEET}
            if [ $PASS = host ]; then await '[ -e killed ]'; sleep 0.2; touch host.done
            elif mkdir killed 2>&-; then echo noise >&2; kill -KILL $$
            else [ -e host.done ] || exit 9; {then}; fi"
        )
    };
    let note = "offcc: note: the compile for sm_80 of a.cu was killed (out of memory?); it will run again\n";
    let (machine, compile) = (Machine::with(9000), "--offload-arch=sm_80 -c a.cu");
    let mut cached = machine.command(&hook("true"), compile);
    assert_eq!(Finished::of(cached.env("OFFCC_CACHE", "on")).ok().stderr(), note);
    let retried = machine.project.read("a.o");
    machine.run("", compile).ok();
    assert!(retried == machine.project.read("a.o"));

    let machine = Machine::with(9000);
    machine.run(&hook("kill -KILL $$"), compile).fails_with("sm_80 of a.cu was killed by SIGKILL");
    assert_eq!(machine.project.read_text("started").matches("sm_80").count(), 2);
    machine.project.assert_no_litter();
}

#[test]
fn a_pass_killed_on_its_own_is_not_retried() {
    let machine = Machine::with(9000);
    let args = "--offload-arch=sm_80 --offload-jobs=1 -c a.cu";
    machine.run("echo $PASS >> started; kill -KILL $$", args).fails_with("killed by SIGKILL");
    assert_eq!(machine.project.read_text("started"), "sm_80\n");
}

#[test]
fn the_smallest_pass_gives_way_when_another_outgrows_its_estimate() {
    let (machine, compile) = (Machine::with(9000), "--offload-arch=sm_80 -c a.cu");
    machine.run("", compile).ok();
    let hook = "if [ $PASS = sm_80 ]; then
            await '[ -s host.pid ]'
            dd if=/dev/zero bs=400M count=1 status=none | {
                head -c 1 > /dev/null; echo 9999999999 > root/cg/build/memory.current
                await '[ ! -e /proc/$(cat host.pid) ]'; }
        elif [ ! -e host.pid ]; then echo $$ > host.pid; await false; fi";
    fs::remove_file(machine.project.path("a.o")).unwrap();
    let said = machine.run(hook, compile).ok().stderr();
    assert!(said.contains("the compile for the host of a.cu was killed"), "{said}");
    assert_eq!(machine.project.archs_in("a.o"), ["sm_80"]);
}
