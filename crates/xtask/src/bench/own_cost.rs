//! Separates what a program costs itself from what the tools that it starts cost.
//!
//! `getrusage` lumps all children together, and offcc's steps are children too. So this follows
//! every thread and child with `ptrace`, lets go of one when it executes another binary, and reads
//! the kernel's accounts of the rest as they end.

use std::collections::HashMap;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::{fs, io, mem};

use anyhow::{Context, Result, ensure};
use libc::{c_int, c_long, pid_t};

use super::machine::{kibibytes, proc_field};
use crate::process::Run;

/// Threads as well as processes, but nothing that another of our threads started.
const OUR_TASKS: c_int = libc::__WALL | libc::__WNOTHREAD;

const OPTIONS: c_int = libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACEEXIT
    | libc::PTRACE_O_EXITKILL;

#[derive(Default)]
pub(super) struct OwnCost {
    pub(super) driver: Usage,
    /// Descendants that run the same binary.
    pub(super) steps: Vec<Usage>,
    pub(super) tools: usize,
    /// CPU seconds of the tools' processes up to the end of their `execve`.
    pub(super) tool_start: f64,
}

#[derive(Default)]
pub(super) struct Usage {
    /// User and system seconds of all threads.
    pub(super) cpu: f64,
    /// The most bytes that were resident at once.
    pub(super) peak: u64,
}

pub(super) fn measure(command: &mut Command) -> Result<OwnCost> {
    let binary = fs::canonicalize(command.get_program())?;
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe { command.pre_exec(|| ptrace(libc::PTRACE_TRACEME, 0, 0)) };
    let root = command.spawn().context("cannot start a traced process")?.id() as pid_t;
    wait(root);
    ptrace(libc::PTRACE_SETOPTIONS, root, OPTIONS)?;
    ptrace(libc::PTRACE_CONT, root, 0)?;

    let mut trace = Trace { binary, processes: HashMap::new(), cost: OwnCost::default() };
    let mut status = ExitStatus::default();
    while let Some((task, ended)) = next_event() {
        if !ended {
            trace.stopped(task)?;
            continue;
        }
        // Until it is reaped, a task's account is there to read, and it includes the exit.
        trace.process_of(task)?.cpu += cpu_seconds(task)?;
        let ending = ExitStatus::from_raw(wait(task));
        if task == root {
            status = ending;
        }
    }
    ensure!(status.success(), "`{}` failed ({status})", command.describe());
    let driver = trace.processes.remove(&root).unwrap_or_default();
    // Memory is read at the exit stop, which a process that became another program never reports.
    ensure!(driver.peak > 0, "`{}` left all the work to another program", command.describe());
    Ok(OwnCost { driver, steps: trace.processes.into_values().collect(), ..trace.cost })
}

struct Trace {
    binary: PathBuf,
    processes: HashMap<pid_t, Usage>,
    cost: OwnCost,
}

impl Trace {
    fn stopped(&mut self, task: pid_t) -> Result<()> {
        let status = wait(task);
        let (mut request, mut signal) = (libc::PTRACE_CONT, 0);
        match status >> 16 {
            libc::PTRACE_EVENT_EXEC
                if fs::read_link(format!("/proc/{task}/exe"))? != self.binary =>
            {
                // Any request waits until the task is off the CPU, which settles its account.
                ptrace(libc::PTRACE_SETOPTIONS, task, OPTIONS)?;
                self.cost.tool_start += cpu_seconds(task)?;
                self.cost.tools += 1;
                request = libc::PTRACE_DETACH;
            }
            libc::PTRACE_EVENT_EXIT => {
                let peak = 1024 * kibibytes(&proc_field(&format!("/proc/{task}/status"), "VmHWM")?);
                let process = self.process_of(task)?;
                process.peak = process.peak.max(peak);
            }
            // A new task announces itself with SIGSTOP. Other signals are the program's own.
            0 if libc::WSTOPSIG(status) != libc::SIGSTOP => signal = libc::WSTOPSIG(status),
            _ => {}
        }
        match ptrace(request, task, signal) {
            // Another thread has ended the process meanwhile.
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(()),
            result => Ok(result?),
        }
    }

    fn process_of(&mut self, task: pid_t) -> Result<&mut Usage> {
        let process = proc_field(&format!("/proc/{task}/status"), "Tgid")?.parse()?;
        Ok(self.processes.entry(process).or_default())
    }
}

/// The next task that has stopped or ended, and whether it ended. The event is not consumed.
fn next_event() -> Option<(pid_t, bool)> {
    let options = libc::WEXITED | libc::WNOWAIT | OUR_TASKS;
    // SAFETY: all zeros is a valid `siginfo_t`, and `waitid` sets its process ID on success.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        let found = libc::waitid(libc::P_ALL, 0, &mut info, options) == 0;
        found.then(|| (info.si_pid(), info.si_code != libc::CLD_TRAPPED))
    }
}

fn wait(task: pid_t) -> c_int {
    let mut status = 0;
    // SAFETY: the pointer is valid.
    unsafe { libc::waitpid(task, &mut status, OUR_TASKS) };
    status
}

fn ptrace(request: libc::c_uint, task: pid_t, data: c_int) -> io::Result<()> {
    // SAFETY: none of the requests made here takes a pointer.
    match unsafe { libc::ptrace(request, task, c_long::from(0), c_long::from(data)) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// One thread's time on a CPU, which the scheduler counts in nanoseconds.
fn cpu_seconds(task: pid_t) -> Result<f64> {
    let file = format!("/proc/{task}/schedstat");
    let account = fs::read_to_string(&file).context(file)?;
    Ok(account.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e9)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Result<OwnCost> {
        measure(Command::new("/bin/sh").args(["-c", script]))
    }

    #[test]
    fn a_child_of_the_same_binary_is_a_step_and_any_other_is_a_tool() {
        let step = "/bin/sh -c 'text=x; for i in $(seq 23); do text=$text$text; done'";
        let tool = "dd if=/dev/zero of=/dev/null bs=200M count=1 status=none";
        let cost = shell(&format!("{step}; {tool}; true")).unwrap();
        assert_eq!((cost.steps.len(), cost.tools), (1, 2));
        assert!(cost.driver.cpu > 0.0 && cost.steps[0].cpu > 0.0 && cost.tool_start > 0.0);
        assert!(cost.driver.peak < 8 << 20, "{}", cost.driver.peak);
        assert!((8 << 20..200 << 20).contains(&cost.steps[0].peak), "{}", cost.steps[0].peak);
    }

    #[test]
    fn a_failure_or_a_hand_over_gives_no_figures() {
        let error = |script| shell(script).err().unwrap().to_string();
        assert!(error("exit 3").contains("exit status: 3"));
        assert!(error("exec /bin/true").contains("left all the work"));
    }
}
