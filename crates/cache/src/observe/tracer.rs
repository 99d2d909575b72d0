//! Holds a tool's calls with `ptrace(2)`. A filter stops the tool only at those that matter.
//!
//! The thread that observes is itself the tracer, since a hop to another would double the cost.

mod launch;
mod requests;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::marker::PhantomData;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex};
use std::{io, mem};

use libc::{SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, pid_t};

use super::calls::HeldCall;
use launch::Launch;
use requests::Change;

thread_local! {
    /// The last status of each tracee that its [`Tracer`] has yet to see. A wait cannot choose among
    /// this thread's tracees, which may belong to a paused tool as well. And a new process may stop
    /// before its parent has told of it.
    static UNSEEN: RefCell<BTreeMap<pid_t, c_int>> = RefCell::default();
}

pub(super) struct Tracer {
    launch: Launch,
    /// Every thread that the tool and its descendants have had.
    tracees: BTreeSet<pid_t>,
    has_executed: bool,
    status: Option<ExitStatus>,
    /// The kernel takes requests only from the thread that attached.
    _not_send: PhantomData<*const ()>,
}

impl Tracer {
    /// The tool has not started if this fails. The error is `Unsupported` if ptrace was refused.
    pub(super) fn start(command: &Arc<Mutex<Command>>, holds_closes: bool) -> io::Result<Self> {
        let launch = Launch::new(command, holds_closes)?;
        UNSEEN.with_borrow_mut(|unseen| unseen.remove(&launch.tool));
        let tracees = [launch.tool].into();
        Ok(Self { launch, tracees, has_executed: false, status: None, _not_send: PhantomData })
    }

    /// `None` once the tool has ended.
    pub(super) fn next_call(&mut self) -> Option<HeldCall> {
        while self.status.is_none() {
            let (thread, status) = self.next_status()?;
            if !libc::WIFSTOPPED(status) {
                self.status = (thread == self.launch.tool).then(|| ExitStatus::from_raw(status));
                continue;
            }
            match (status >> 16, libc::WSTOPSIG(status)) {
                (libc::PTRACE_EVENT_SECCOMP, _) => match requests::held_call(thread) {
                    None => {}
                    call => return call,
                },
                // A signal is on its way to the tool.
                (0, signal) => requests::resume(thread, signal),
                (libc::PTRACE_EVENT_STOP, SIGSTOP | SIGTSTP | SIGTTIN | SIGTTOU) => {
                    requests::leave_stopped(thread);
                }
                (libc::PTRACE_EVENT_STOP, _) => requests::resume(thread, 0),
                (libc::PTRACE_EVENT_EXEC, _) => {
                    self.has_executed = true;
                    requests::resume(thread, 0);
                }
                _ => {
                    self.tracees.extend(requests::new_thread(thread));
                    requests::resume(thread, 0);
                }
            }
        }
        None
    }

    /// `None` if the tool could not be executed, and its process has gone.
    fn next_status(&mut self) -> Option<(pid_t, c_int)> {
        if !self.has_executed {
            if requests::peek(self.launch.tool, 0).ok()? == Change::Ended {
                // `Command::spawn` insists on reaping a child whose `execve` has failed.
                self.launch.join();
            }
            return requests::wait(self.launch.tool).ok();
        }
        UNSEEN.with_borrow_mut(|unseen| {
            if let Some(&thread) = unseen.keys().find(|it| self.tracees.contains(it)) {
                return unseen.remove_entry(&thread);
            }
            loop {
                let (thread, status) = requests::wait(requests::ANY).ok()?;
                if self.tracees.contains(&thread) {
                    return Some((thread, status));
                }
                unseen.insert(thread, status);
            }
        })
    }

    pub(super) fn resume(&self, call: &HeldCall) {
        requests::resume(call.thread, 0);
    }

    /// For a tool that has ended.
    pub(super) fn into_status(mut self) -> io::Result<ExitStatus> {
        self.launch.join();
        match self.launch.error.take() {
            Some(error) => Err(error),
            None => self.status.ok_or_else(|| io::Error::other("its exit status was lost")),
        }
    }
}

impl Drop for Tracer {
    /// A process that the tool has left behind could open no file any more.
    fn drop(&mut self) {
        mem::take(&mut self.tracees).into_iter().for_each(requests::kill_if_traced);
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::{FromRawFd, OwnedFd};
    use std::path::Path;
    use std::{fs, thread};

    use super::*;
    use crate::observe::filter::Filter;
    use crate::{Cache, CacheConfig, Progress, Run, Task};

    /// Runs `test` on a thread whose listener is taken. It gets a folder that is not private.
    fn with_ptrace(test: impl FnOnce(&mut Cache, &Task, &Path) + Send) {
        let run = || {
            let filter = Filter::new(libc::SECCOMP_RET_ALLOW, false).unwrap();
            let listener = filter.install(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER).unwrap();
            // SAFETY: the descriptor is new.
            let _listener = unsafe { OwnedFd::from_raw_fd(listener as _) };
            let root = tempfile::tempdir().unwrap();
            let task = Task::new("test", &root.path().join("private"), Vec::new());
            fs::create_dir(&task.private).unwrap();
            let mut cache = Cache::new(CacheConfig::for_test(&root.path().join("c"), root.path()));
            test(&mut cache, &task, root.path());
        };
        thread::scope(|scope| scope.spawn(run).join().unwrap());
    }

    /// The script gets `folder` as `$0`.
    fn shell(script: &str, folder: &Path) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]).arg(folder);
        command
    }

    fn saw(run: &Run, name: &str) -> bool {
        assert!(run.observer.as_ref().unwrap().starts_with("ptrace"));
        run.observations.conditions.iter().any(|it| it.path().ends_with(name))
    }

    #[test]
    fn signals_reach_the_tool_and_its_end_is_reported() {
        with_ptrace(|cache, task, folder| {
            let mut run = |script| cache.observe(task, shell(script, folder)).unwrap().output;
            assert_eq!(run("trap 'exit 7' USR1; kill -USR1 $$").status.code(), Some(7));
            assert_eq!(run("kill -TERM $$").status.signal(), Some(libc::SIGTERM));
            // The shell must stay stopped until its child, which prints first, continues it.
            let stops = "(sleep 0.2; echo 1; while kill -CONT $$; do sleep 0.1; done) &
                         kill -STOP $$; echo 2";
            assert_eq!(run(stops).stdout, b"1\n2\n");
        });
    }

    #[test]
    fn a_paused_tool_keeps_its_own_calls_while_others_run() {
        with_ptrace(|cache, task, folder| {
            // Its child goes on to make calls while the second tool runs.
            let first = "(sleep 0.1; test -e $0/first) & cp /dev/null $0/private/file; wait";
            let progress =
                cache.observe_until_checkpoint(task, shell(first, folder), &task.private);
            let Ok(Progress::Paused(paused)) = progress else { panic!("it wrote no file") };
            let second =
                cache.observe(task, shell("sleep 0.3; test -e $0/second", folder)).unwrap();
            for _ in 0..20 {
                let missing = cache.observe(task, Command::new(folder.join("missing")));
                assert_eq!(missing.err().unwrap().kind(), io::ErrorKind::NotFound);
            }
            let first = paused.resume(cache).unwrap();
            assert!(first.output.status.success());
            assert_eq!([saw(&first, "first"), saw(&first, "second")], [true, false]);
            assert_eq!([saw(&second, "first"), saw(&second, "second")], [false, true]);
        });
    }

    #[test]
    fn other_children_are_left_to_their_owner() {
        with_ptrace(|cache, task, folder| {
            let mut child = shell("exit 3", folder).spawn().unwrap();
            assert!(saw(&cache.observe(task, shell("sleep 0.1", folder)).unwrap(), "sleep"));
            assert_eq!(child.wait().unwrap().code(), Some(3));
        });
    }
}
