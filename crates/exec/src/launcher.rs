//! Starts children in one process group, and stops them.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use offcc_job::move_to_response_files;
use rustix::process::{Pid, Signal, getpgid, kill_process, kill_process_group};

use crate::channel::{RunnerChannel, empty_input};
use crate::folder::PrivateFolder;
use crate::group::Group;
use crate::process::Process;
use crate::signals::Waiter;

/// How long children get to end after each signal.
const GRACE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(crate) enum Stdin<'a> {
    Nothing,
    File(&'a Path),
    /// A worker's request.
    Request(&'a [u8]),
}

pub(crate) struct Launcher {
    /// Made for the first child, because making it forks.
    group: Mutex<Option<Group>>,
    environment: Vec<(&'static str, OsString)>,
}

impl Launcher {
    pub(crate) fn new(environment: Vec<(&'static str, OsString)>) -> Self {
        Self { group: Mutex::new(None), environment }
    }

    fn group(&self) -> io::Result<Pid> {
        let mut group = self.group.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(match &*group {
            Some(group) => group.id(),
            None => group.insert(Group::new()?).id(),
        })
    }

    pub(crate) fn spawn(
        &self,
        mut command: Command,
        stdin: Stdin<'_>,
        folder: &PrivateFolder,
    ) -> io::Result<Process> {
        let (channel, input) = match stdin {
            Stdin::Nothing => (RunnerChannel::default(), empty_input()?),
            Stdin::File(path) => (RunnerChannel::default(), File::open(path)?.into()),
            Stdin::Request(_) => RunnerChannel::open()?,
        };
        let spawn = |command: &mut Command| {
            command
                .envs(self.environment.iter().map(|(name, value)| (name, value)))
                .env("TMPDIR", folder.path())
                .process_group(self.group()?.as_raw_pid())
                .stdin(input.try_clone()?)
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
        };
        let mut process = Process::new(match spawn(&mut command) {
            Err(error) if error.kind() == ErrorKind::ArgumentListTooLong => {
                spawn(&mut with_response_files(&command, folder)?)?
            }
            other => other?,
        })?;
        // Close our copies of the child's socket, or `send` would block if the child died.
        drop((command, input));
        process.channel = channel;
        if let Stdin::Request(request) = stdin {
            process.channel.send(request)?;
        }
        Ok(process)
    }

    /// Ends `processes` and their descendants with SIGTERM, and then with SIGKILL.
    pub(crate) fn stop(&self, mut processes: Vec<Process>, waiter: &mut Waiter) {
        // A paused process acts on SIGTERM only once it continues.
        for signals in [&[Signal::TERM, Signal::CONT][..], &[Signal::KILL]] {
            for &signal in signals {
                self.signal(&mut processes, signal);
            }
            let deadline = Instant::now() + GRACE;
            loop {
                processes.retain_mut(|process| !process.is_gone());
                let left = deadline.saturating_duration_since(Instant::now());
                let pipes = processes.iter().flat_map(Process::open_pipes);
                if processes.is_empty() || left.is_zero() || waiter.wait(pipes, Some(left)).is_err()
                {
                    break;
                }
            }
        }
    }

    /// Kills what ended jobs have left running.
    pub(crate) fn kill_strays(&self) {
        self.signal(&mut [], Signal::KILL);
    }

    fn signal(&self, processes: &mut [Process], signal: Signal) {
        let group = self.group.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(group) = &*group else { return };
        group.signal(signal);
        // Wrappers such as `timeout` move to a group of their own, and may not pass a signal on.
        for process in processes {
            let pid = process.id();
            if process.is_running() && getpgid(Some(pid)) != Ok(group.id()) {
                let _ = kill_process_group(pid, signal).or_else(|_| kill_process(pid, signal));
            }
        }
    }
}

fn with_response_files(long: &Command, folder: &PrivateFolder) -> io::Result<Command> {
    const LONGEST_SUBCOMMAND: usize = 100;
    let mut short = Command::new(long.get_program());
    for (name, value) in long.get_envs() {
        match value {
            Some(value) => short.env(name, value),
            None => short.env_remove(name),
        };
    }
    if let Some(working_folder) = long.get_current_dir() {
        short.current_dir(working_folder);
    }
    let mut args = long.get_args().peekable();
    // Programs look for a subcommand before they read response files.
    short.args(args.next_if(|first| first.len() <= LONGEST_SUBCOMMAND));
    short.args(move_to_response_files(&Vec::from_iter(args), |text| {
        let path = folder.fresh_path("args");
        fs::write(&path, text).map(|()| path)
    })?);
    Ok(short)
}
