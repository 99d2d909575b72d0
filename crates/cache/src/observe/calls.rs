//! The system calls through which a program learns about files, or leaves a trace in them.

use std::ffi::c_long;

use libc::*;

/// What a call does with a path.
#[derive(Clone, Copy, Debug)]
pub(super) enum Use {
    /// Opens it, with the flags in the next argument.
    Open,
    Execute,
    Probe,
    ReadLink,
    Write,
    /// Its effect cannot be observed. The text says why the run is uncacheable.
    Unknown(&'static str),
}

pub(super) struct Call {
    pub(super) number: c_long,
    pub(super) action: Use,
    /// The position of the path among the arguments.
    pub(super) path: usize,
    /// Whether the argument before the path is the folder that it is relative to.
    pub(super) has_folder: bool,
    /// The position of flags that may say that there is no path, only a descriptor.
    pub(super) empty_path_flags: Option<usize>,
}

const fn at(number: c_long, action: Use, path: usize) -> Call {
    Call { number, action, path, has_folder: true, empty_path_flags: None }
}

const fn plain(number: c_long, action: Use, path: usize) -> Call {
    Call { has_folder: false, ..at(number, action, path) }
}

const fn unknown(number: c_long, clause: &'static str) -> Call {
    plain(number, Use::Unknown(clause), 0)
}

const COMMON: &[Call] = &[
    at(SYS_openat, Use::Open, 1),
    Call { empty_path_flags: Some(3), ..at(SYS_newfstatat, Use::Probe, 1) },
    Call { empty_path_flags: Some(2), ..at(SYS_statx, Use::Probe, 1) },
    at(SYS_faccessat, Use::Probe, 1),
    at(SYS_faccessat2, Use::Probe, 1),
    at(SYS_readlinkat, Use::ReadLink, 1),
    plain(SYS_execve, Use::Execute, 0),
    at(SYS_execveat, Use::Execute, 1),
    at(SYS_renameat, Use::Write, 3),
    at(SYS_renameat2, Use::Write, 3),
    at(SYS_linkat, Use::Write, 3),
    at(SYS_symlinkat, Use::Write, 2),
    at(SYS_mkdirat, Use::Write, 1),
    at(SYS_unlinkat, Use::Write, 1),
    plain(SYS_truncate, Use::Write, 0),
    unknown(SYS_chdir, "it changes its working folder"),
    unknown(SYS_fchdir, "it changes its working folder"),
    unknown(SYS_connect, "it connects to a socket"),
    unknown(SYS_openat2, "it opens files with openat2"),
    unknown(SYS_io_uring_setup, "it opens files with io_uring"),
];

#[cfg(target_arch = "x86_64")]
const OLDER: &[Call] = &[
    plain(SYS_open, Use::Open, 0),
    plain(SYS_stat, Use::Probe, 0),
    plain(SYS_lstat, Use::Probe, 0),
    plain(SYS_access, Use::Probe, 0),
    plain(SYS_readlink, Use::ReadLink, 0),
    plain(SYS_creat, Use::Write, 0),
    plain(SYS_rename, Use::Write, 1),
    plain(SYS_link, Use::Write, 1),
    plain(SYS_symlink, Use::Write, 1),
    plain(SYS_mkdir, Use::Write, 0),
    plain(SYS_unlink, Use::Write, 0),
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER: &[Call] = &[];

/// The kernel's `AUDIT_ARCH` value for this table, if it covers this processor.
pub(super) const ARCHITECTURE: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xC000_003E)
} else if cfg!(target_arch = "aarch64") {
    Some(0xC000_00B7)
} else {
    None
};

pub(super) fn all() -> impl Iterator<Item = &'static Call> {
    COMMON.iter().chain(OLDER)
}

/// A system call that waits for our answer.
pub(super) struct HeldCall {
    /// The listener's name for it. The tracer needs none.
    pub(super) id: u64,
    pub(super) thread: pid_t,
    /// `None` if the call is of another architecture, whose numbers differ.
    pub(super) number: Option<c_long>,
    pub(super) args: [u64; 6],
}
