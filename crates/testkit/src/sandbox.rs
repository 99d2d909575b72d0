//! A scratch folder in which commands run cut off from the developer's settings.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Mutex;

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use tempfile::TempDir;

use crate::Kernel;

/// A working folder, a `TMPDIR` and a runtime folder, all removed on drop.
pub struct Sandbox {
    root: TempDir,
    /// What its commands find in place of this machine's kernel.
    kernel: Mutex<Option<Kernel>>,
}

impl Default for Sandbox {
    fn default() -> Self {
        // `nohup` and a shell's `&` ignore these signals, and the commands under test would inherit
        // that.
        for signal in [libc::SIGINT, libc::SIGHUP, libc::SIGTSTP] {
            // SAFETY: the default action runs no code of ours.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        let root = tempfile::Builder::new().prefix("sandbox-").tempdir().unwrap();
        for folder in ["work", "tmp", "run"] {
            fs::create_dir(root.path().join(folder)).unwrap();
        }
        Self { root, kernel: Kernel::from_environment().into() }
    }
}

impl Sandbox {
    /// Puts later commands on `kernel`, or on the real one, whatever [`Kernel::VARIABLE`] says.
    pub fn imitate(&self, kernel: Option<Kernel>) {
        *self.kernel.lock().unwrap() = kernel;
    }

    /// The path of `name` in the working folder.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    /// The `TMPDIR` of this sandbox's commands.
    pub fn tmp(&self) -> PathBuf {
        self.root.path().join("tmp")
    }

    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Writes an executable `sh` script: a stand-in tool for faults, scheduling or recording.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        // A child forked by another test thread could hold a file that this process writes open,
        // and running it would then fail with ETXTBSY. So `cp` writes the script.
        let draft = self.root.path().join("draft");
        fs::write(&draft, format!("#!/bin/sh\n{body}\n")).unwrap();
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        Finished::of(Command::new("cp").arg(draft).arg(&path)).ok();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        let path = self.path(name);
        fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn read_text(&self, name: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&self.read(name)).into_owned()
    }

    /// Every file under the working folder, relative to it and sorted.
    pub fn files(&self) -> Vec<String> {
        let mut files = Vec::new();
        let mut folders = vec![self.path("")];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                let path = entry.path();
                if entry.file_type().unwrap().is_dir() {
                    folders.push(path);
                } else {
                    files.push(path.strip_prefix(self.path("")).unwrap().display().to_string());
                }
            }
        }
        files.sort();
        files
    }

    /// The files and folders left in `TMPDIR`.
    pub fn litter(&self) -> Vec<PathBuf> {
        fs::read_dir(self.tmp()).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    #[track_caller]
    pub fn assert_no_litter(&self) {
        assert_eq!(self.litter(), Vec::<PathBuf>::new());
    }

    /// A command that runs in the working folder with a clean environment and its own slot pool.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.path(""))
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", self.root.path())
            .env("TMPDIR", self.tmp())
            // A preamble is then there for the next command, and no process outlives the test.
            .env("OFFCC_BACKGROUND", "off")
            .env("XDG_RUNTIME_DIR", self.root.path().join("run"));
        // What `strace` traces, offcc cannot trace too.
        let is_strace = Path::new(command.get_program()).ends_with("strace");
        if let Some(kernel) = *self.kernel.lock().unwrap()
            && !is_strace
        {
            kernel.impose_on(&mut command);
        }
        command
    }

    pub fn run(
        &self,
        program: impl AsRef<OsStr>,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Finished {
        Finished::of(self.command(program).args(args))
    }
}

/// A command that has run, with what it printed.
pub struct Finished {
    command: String,
    pub output: Output,
}

impl Finished {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { command: format!("{command:?}"), output }
    }

    /// Runs offcc. Returns `None` if offcc handed the command over to Clang with `exec`: comparing
    /// the output with Clang's would then prove nothing.
    pub fn unless_handed_over(command: &mut Command) -> Option<Self> {
        let streams = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        command.stdout(streams[0].reopen().unwrap()).stderr(streams[1].reopen().unwrap());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        // Until it is reaped, a process keeps the name of the last program that it ran.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&child)), options).unwrap();
        let name = fs::read_to_string(format!("/proc/{}/comm", child.id())).unwrap();
        let [stdout, stderr] = streams.map(|file| fs::read(file).unwrap());
        let output = Output { status: child.wait().unwrap(), stdout, stderr };
        let started_as = Path::new(command.get_program()).file_name().unwrap().to_string_lossy();
        started_as
            .starts_with(name.trim_end())
            .then(|| Self { command: format!("{command:?}"), output })
    }

    /// Asserts that the command succeeded.
    #[track_caller]
    pub fn ok(self) -> Self {
        let status = self.output.status;
        assert!(status.success(), "{}: {status}\n{}", self.command, self.stderr());
        self
    }

    /// Asserts that the command exited with 1 and that its standard error holds `message`.
    #[track_caller]
    pub fn fails_with(self, message: &str) -> Self {
        let (status, stderr) = (self.output.status, self.stderr());
        let expected = status.code() == Some(1) && stderr.contains(message);
        assert!(expected, "{}: wanted {message:?}, got {status}\n{stderr}", self.command);
        self
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.output.stdout).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.output.stderr).into_owned()
    }
}
