//! The same command gives the same bytes, however it is run and whatever happens around it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use offcc_testkit::{Finished, Llvm, wait_until};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Pid, Signal, kill_process};

use crate::project::{OFFCC, Project};

#[test]
#[ignore = "long tier"]
fn job_count_temporary_folder_and_cache_state_change_no_byte() {
    let project = Project::new(Llvm::V22);
    let _jobserver = project.jobserver(7);
    project.write_gpu("f.cu", "__device__ int f(int x) { return x + 1; }");
    project.write_gpu("k.cu", "__device__ int f(int);\n__global__ void k(int* x) { *x = f(*x); }");
    project.write("other tmp/keep", "");
    let other_tmp = project.path("other tmp").display().to_string();
    for flags in [
        "--offload-arch=sm_75,sm_80 --offload-new-driver -g",
        "--offload-arch=gfx908,gfx90a -g -O2 -x hip",
    ] {
        let build = |settings: &[(&str, &str)]| {
            for args in
                [&format!("{flags} -fgpu-rdc -c f.cu k.cu"), "-g -r -no-hip-rt f.o k.o -o all.o"]
            {
                let mut command = project.offcc_command(args);
                command.env("MAKEFLAGS", project.makeflags()).envs(settings.iter().copied());
                Finished::of(&mut command).ok();
            }
            assert_eq!(project.archs_in("all.o").len(), 2);
            ["f.o", "k.o", "all.o"]
                .map(|name| (project.read(name), fs::remove_file(project.path(name)).unwrap()))
        };
        let plain = build(&[("OFFCC_PLAIN", "1"), ("OFFCC_JOBS", "1")]);
        assert!(plain == build(&[("TMPDIR", &other_tmp)]), "cold: {flags}");
        assert!(plain == build(&[("OFFCC_JOBS", "2")]), "warm: {flags}");
        // A cache that has lost half of its files.
        let cache = Finished::of(project.command("find").args(["../.cache", "-name", "*.blob"]));
        cache
            .ok()
            .stdout()
            .lines()
            .step_by(2)
            .for_each(|it| fs::remove_file(project.path(it)).unwrap());
        assert!(
            plain == build(&[("OFFCC_JOBS", "3"), ("TMPDIR", "other tmp")]),
            "half warm: {flags}"
        );
    }
}

/// `small` as a tmpfs in a namespace of its own, where the system allows one.
struct SmallDisk(Option<Child>);

impl SmallDisk {
    fn new(project: &Project) -> Self {
        fs::create_dir(project.path("small")).unwrap();
        let mut holder = project.command("unshare");
        holder.args([
            "-rm",
            "sh",
            "-c",
            "mount -t tmpfs -o size=600k none small && echo && exec cat",
        ]);
        let mut holder = holder.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        if holder.stdout.take().unwrap().read_exact(&mut [0]).is_ok() {
            return Self(Some(holder));
        }
        println!("no tmpfs can be mounted; a limit on the size of files stands in for it");
        holder.wait().unwrap();
        Self(None)
    }

    /// The cache is on the small disk, and with `has_small_tmpdir` the temporaries are too.
    fn offcc(&self, project: &Project, args: &str, has_small_tmpdir: bool) -> Command {
        let mut command = project.command("env");
        if let Some(holder) = &self.0 {
            command.args(["nsenter", "-U", "-m", "-w", "--preserve-credentials", "-t"]);
            command.arg(holder.id().to_string());
        } else if has_small_tmpdir {
            command.args(["prlimit", "--fsize=3000"]);
        }
        command.arg(OFFCC).arg(project.llvm.tool("clang")).args(project.args(args));
        command.env("OFFCC_CACHE_DIR", project.path("small/cache"));
        command.envs(has_small_tmpdir.then(|| ("TMPDIR", project.path("small"))));
        command
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        // `wait` closes the child's standard input, which ends it.
        self.0.as_mut().map(Child::wait);
    }
}

#[test]
#[ignore = "long tier"]
fn two_hundred_commands_share_a_cache_through_kills_and_a_full_disk() {
    let seed = env::var("OFFCC_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut rng = fastrand::Rng::with_seed(seed);
    let project = Project::new(Llvm::V22);
    let (disk, mut jobserver) = (SmallDisk::new(&project), project.jobserver(3));
    project.write_gpu("a.cu", "__global__ void scale(int* x) { *x *= FACTOR; }");
    let flags = |factor: u8| format!("--offload-arch=sm_80 -O1 -cuid=a -DFACTOR={factor} -c a.cu");
    let by_clang = |factor| {
        project.clang(&flags(factor)).ok();
        (factor, project.read("a.o"))
    };
    let expected = BTreeMap::from_iter((1..10).map(by_clang));
    Finished::of(&mut disk.offcc(&project, &flags(1), false)).ok();

    // All wait at a gate, and most will hit: a miss costs ten times as much.
    let gate = File::create(project.path("gate")).unwrap();
    gate.lock().unwrap();
    let mut runs = Vec::from_iter((0..200).map(|number| {
        let factor = if rng.u8(..4) == 0 { rng.u8(2..10) } else { 1 };
        let (has_small_tmpdir, has_jobserver) = (rng.u8(..4) == 0, rng.bool());
        let offcc =
            disk.offcc(&project, &format!("{} -o {number}.o", flags(factor)), has_small_tmpdir);
        let mut command = project.command("sh");
        command.args(["-c", "flock -s gate true; exec \"$@\"", "sh"]).args(offcc.get_args());
        command.envs(offcc.get_envs().filter_map(|(name, value)| Some((name, value?))));
        // SIGKILL and SIGXFSZ are bound to lose a jobserver's tokens.
        let has_jobserver = has_jobserver && !has_small_tmpdir;
        command.envs(has_jobserver.then(|| ("MAKEFLAGS", project.makeflags())));
        command.envs((!has_small_tmpdir).then(|| ("OFFCC_TRACE", project.path("trace"))));
        command.stderr(File::create(project.path(format!("{number}.log"))).unwrap());
        let signal = if has_jobserver { Signal::TERM } else { Signal::KILL };
        (command.spawn().unwrap(), factor, signal, has_small_tmpdir)
    }));
    gate.unlock().unwrap();
    for _ in 0..60 {
        thread::sleep(Duration::from_millis(rng.u64(..80)));
        let (child, _, signal, may_fail) = &mut runs[rng.usize(..200)];
        kill_process(Pid::from_child(child), *signal).unwrap();
        *may_fail = true;
    }

    let mut failures = 0;
    for (number, (mut child, factor, _, may_fail)) in runs.into_iter().enumerate() {
        wait_until("a command ends", || child.try_wait().unwrap().is_some());
        let (status, log) = (child.wait().unwrap(), project.read_text(format!("{number}.log")));
        assert!(status.success() || may_fail, "seed {seed}, {number}: {status}\n{log}");
        assert!(!log.contains("panicked"), "{log}");
        let object = fs::read(project.path(format!("{number}.o"))).ok();
        let is_right = object.map_or(!status.success(), |object| object == expected[&factor]);
        assert!(is_right, "seed {seed}: {number}.o is wrong after {status}\n{log}");
        failures += usize::from(!status.success());
    }
    println!("{failures} commands were killed or ran out of space");
    assert!(failures > 0);
    let mut tokens = [0; 9];
    assert_eq!(jobserver.read(&mut tokens).unwrap(), 3);
    let pool = File::options().write(true).open(project.path("../run/offcc/pool")).unwrap();
    fcntl_lock(pool, FlockOperation::NonBlockingLockExclusive).unwrap();
    project.run(OFFCC, ["report", "trace"]).ok();
    for (&factor, object) in &expected {
        Finished::of(&mut disk.offcc(&project, &flags(factor), false)).ok();
        assert!(project.read("a.o") == *object, "seed {seed}: the cache is wrong for {factor}");
    }
    project.assert_no_litter();
}
