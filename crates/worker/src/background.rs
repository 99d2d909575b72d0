//! Work that only helps later jobs, and so runs in a process that no command waits for.
//!
//! That process holds none of the build's pipes or tokens, and ends by itself.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use borsh::{BorshDeserialize, BorshSerialize};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Signal, getpgrp, getpid, kill_current_process_group, setpriority_pgrp};

use crate::os_strings::{read_one, write_one};
use crate::resolved_job::ResolvedJob;

/// The subcommand that reads a [`Request`] from its standard input.
pub const SUBCOMMAND: &str = "background-job";
/// At idle priority on a busy machine, the work could otherwise hold its memory for hours.
const TIME_LIMIT: Duration = Duration::from_secs(600);
const OWN_DESCRIPTORS: &str = "/proc/self/fd";

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Priority {
    /// The process gets only the time that nothing else wants.
    Idle,
    /// A running build will gain from the work. The process must call [`lower_priority`] as soon
    /// as that build has ended.
    Normal,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Request {
    pub job: ResolvedJob,
    pub priority: Priority,
}

/// Lets a worker start such a process.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Background {
    /// The user's `TMPDIR`. The worker's own is the run's private folder, which is soon removed.
    #[borsh(serialize_with = "write_one", deserialize_with = "read_one")]
    tmp: PathBuf,
}

impl Background {
    /// For the driver. `None` if the process could not close the descriptors that it inherits.
    pub fn if_supported() -> Option<Self> {
        let tmp = env::var_os("TMPDIR").unwrap_or_default().into();
        Path::new(OWN_DESCRIPTORS).exists().then_some(Self { tmp })
    }

    pub fn start(&self, job: &ResolvedJob, priority: Priority) -> io::Result<()> {
        let mut input = File::from(memfd_create("request", MemfdFlags::CLOEXEC)?);
        input.write_all(&borsh::to_vec(&Request { job: job.clone(), priority })?)?;
        input.rewind()?;
        let mut command = Command::new(env::current_exe()?);
        command.arg(SUBCOMMAND).env("TMPDIR", &self.tmp);
        // In a group of its own, the runner's clean-up passes it by. A session of its own would
        // give it a full share of the processors where the kernel groups processes by session.
        command.process_group(0).stdin(input).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().map(drop)
    }
}

/// The first call of the process that [`Background::start`] has started.
pub fn begin() -> io::Result<Request> {
    if getpgrp() != getpid() {
        return Err(io::Error::other("it does not lead a process group"));
    }
    // A build may wait until every holder of its pipes has closed them.
    close_inherited_descriptors()?;
    let request: Request = borsh::from_reader(&mut io::stdin())?;
    if request.priority == Priority::Idle {
        lower_priority();
    }
    // If memory runs out, the kernel should pick these processes before any of the user's.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    thread::Builder::new().spawn(|| {
        thread::sleep(TIME_LIMIT);
        let _ = kill_current_process_group(Signal::KILL);
    })?;
    Ok(request)
}

/// `close_range` would need Linux 5.9.
fn close_inherited_descriptors() -> io::Result<()> {
    let names = fs::read_dir(OWN_DESCRIPTORS)?.map(|entry| Ok(entry?.file_name()));
    let names = names.collect::<io::Result<Vec<_>>>()?;
    let descriptors = names.iter().filter_map(|name| name.to_str()?.parse().ok());
    for descriptor in descriptors.filter(|&it| it > libc::STDERR_FILENO) {
        // SAFETY: no Rust value owns one yet. That of the listing is closed already, and with no
        // other thread, nothing has taken its number.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}

/// Lowers the priority of this process and its children, for good.
pub fn lower_priority() {
    const LOWEST: i32 = 19;
    let _ = setpriority_pgrp(None, LOWEST);
    let parameters = libc::sched_param { sched_priority: 0 };
    // SAFETY: the call only reads `parameters`.
    unsafe { libc::sched_setscheduler(getpid().as_raw_pid(), libc::SCHED_IDLE, &parameters) };
}
