//! Starts the driver in a sandbox, and looks at what it does.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::ops::Deref;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, thread};

use offcc_testkit::{Finished, Sandbox};
use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Pid, Signal, kill_process};

const TOKENS: &[u8] = b"abc";

/// A sandbox with a fifo jobserver that has three tokens, whatever the number of processors.
pub(crate) struct Bench {
    sandbox: Sandbox,
    pub(crate) jobserver: File,
}

impl Deref for Bench {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Bench {
    pub(crate) fn new() -> Self {
        let sandbox = Sandbox::default();
        let path = make_fifo(sandbox.path("../jobserver"));
        let mut options = File::options();
        let jobserver = options.read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path);
        let mut jobserver = jobserver.unwrap();
        jobserver.write_all(TOKENS).unwrap();
        Self { sandbox, jobserver }
    }

    /// A command that runs `plan` under the jobserver.
    pub(crate) fn driver(&self, plan: &str) -> Command {
        self.shell("exec \"$DRIVER\"", plan)
    }

    /// A command that runs `plan` with slots from the pool.
    pub(crate) fn pool_driver(&self, plan: &str) -> Command {
        let mut command = self.driver(plan);
        command.env_remove("MAKEFLAGS");
        command
    }

    /// A shell in which `"$DRIVER"` runs `plan`.
    pub(crate) fn shell(&self, script: &str, plan: &str) -> Command {
        let (_, file) = tempfile::NamedTempFile::new_in(self.path("..")).unwrap().keep().unwrap();
        fs::write(&file, plan).unwrap();
        let flags = format!("-j4 --jobserver-auth=fifo:{}", self.path("../jobserver").display());
        let mut command = self.command("sh");
        command.args(["-c", script]).env("MAKEFLAGS", flags).env("PLAN_FILE", file);
        command.env("DRIVER", env::current_exe().unwrap());
        command
    }

    pub(crate) fn drive(&self, plan: &str) -> Finished {
        self.finish(&mut self.driver(plan))
    }

    /// Runs `command`, which must leave nothing behind.
    #[track_caller]
    pub(crate) fn finish(&self, command: &mut Command) -> Finished {
        let finished = Finished::of(command);
        self.assert_clean();
        finished
    }

    #[track_caller]
    pub(crate) fn assert_clean(&self) {
        self.assert_no_litter();
        let mut tokens = self.take_tokens();
        tokens.sort();
        assert_eq!(tokens, TOKENS);
        (&self.jobserver).write_all(TOKENS).unwrap();
    }

    pub(crate) fn take_tokens(&self) -> Vec<u8> {
        let mut tokens = Vec::new();
        (&self.jobserver).read_to_end(&mut tokens).unwrap_err();
        tokens
    }

    /// The labels reported so far; `!` marks a failure.
    pub(crate) fn reports(&self) -> String {
        fs::read_to_string(self.path("reports")).unwrap_or_default().trim_end().to_owned()
    }

    #[track_caller]
    pub(crate) fn await_file(&self, name: &str) {
        eventually(name, || self.path(name).exists());
    }

    /// The process of job `label`, once that has called `hang`.
    #[track_caller]
    pub(crate) fn hanging(&self, label: &str) -> u32 {
        self.await_file(&format!("{label}.pid"));
        self.read_text(format!("{label}.pid")).trim().parse().unwrap()
    }
}

/// A driver in the background, which a failing test does not leave running.
pub(crate) struct Background(pub(crate) Child);

impl Background {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    #[track_caller]
    pub(crate) fn wait(mut self) -> ExitStatus {
        eventually("the driver's exit", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(crate) fn make_fifo(path: PathBuf) -> PathBuf {
    mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR).unwrap();
    path
}

/// The letter that `ps` shows.
pub(crate) fn state(pid: u32) -> Option<char> {
    let stat = fs::read_to_string(Path::new("/proc").join(pid.to_string()).join("stat")).ok()?;
    stat.rsplit_once(") ")?.1.chars().next()
}

#[track_caller]
pub(crate) fn assert_dies(pid: u32) {
    eventually("the child's death", || matches!(state(pid), None | Some('Z')));
}

#[track_caller]
/// Gives up before a job's `sleep 30` would end by itself, and so pass for killed.
pub(crate) fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}
