//! Imitates kernels and containers that offer less, with a seccomp filter on the command.

use std::ffi::c_long;
use std::mem::offset_of;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, io};

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, EINVAL, EIO, ENOSYS,
    EPERM, SECCOMP_FILTER_FLAG_NEW_LISTENER, seccomp_data, sock_filter,
};

/// `pidfd_send_signal`, of Linux 5.1. Later calls have higher numbers on every processor.
const FIRST_CALL_AFTER_4_18: u32 = 424;
/// `close_range`, of Linux 5.9.
const FIRST_CALL_AFTER_5_4: u32 = 436;
const PTRACE_GET_SYSCALL_INFO: u32 = 0x420E;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    /// An ancestor has the one seccomp listener, as in WSL2 with mirrored networking.
    ListenerTaken,
    /// `ptrace` and `process_vm_readv` are denied, as in older container profiles.
    OldContainer,
    /// No listener, and none of the later calls.
    Linux4_18,
    /// The listener cannot let a call go on.
    Linux5_4,
    /// An older container on Linux 4.18, where nothing can observe a tool.
    OldContainerOn4_18,
}

impl Kernel {
    /// The environment variable that puts the commands of every `Sandbox` on one of these.
    pub const VARIABLE: &str = "OFFCC_TEST_KERNEL";
    const ALL: [Self; 5] = [
        Self::ListenerTaken,
        Self::OldContainer,
        Self::Linux4_18,
        Self::Linux5_4,
        Self::OldContainerOn4_18,
    ];

    pub(crate) fn from_environment() -> Option<Self> {
        let name = env::var_os(Self::VARIABLE)?;
        let kernel = Self::ALL.into_iter().find(|kernel| name == kernel.name());
        let names = Self::ALL.map(Self::name);
        Some(kernel.unwrap_or_else(|| panic!("{} is one of {names:?}", Self::VARIABLE)))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::ListenerTaken => "listener-taken",
            Self::OldContainer => "old-container",
            Self::Linux4_18 => "linux-4.18",
            Self::Linux5_4 => "linux-5.4",
            Self::OldContainerOn4_18 => "old-container-on-4.18",
        }
    }

    /// Makes `command` and its descendants run as on this kernel.
    pub fn impose_on(self, command: &mut Command) {
        let mut filter = self.refusals();
        filter.push(step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
        let install = move || {
            let program =
                libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
            let listens = self == Self::ListenerTaken;
            let listener = if listens { SECCOMP_FILTER_FLAG_NEW_LISTENER } else { 0 };
            let flags = listener | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
            let mode = libc::SECCOMP_SET_MODE_FILTER;
            // SAFETY: the only pointer is to the program, which outlives the call.
            let has_failed = unsafe {
                libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize);
                let result = libc::syscall(libc::SYS_seccomp, mode, flags, &program);
                // The listener is taken only while it is open, so the command inherits it.
                result == -1 || listens && libc::fcntl(result as _, libc::F_SETFD, 0) == -1
            };
            if has_failed { Err(io::Error::last_os_error()) } else { Ok(()) }
        };
        // SAFETY: the closure makes only system calls.
        unsafe { command.pre_exec(install) };
    }

    fn refusals(self) -> Vec<sock_filter> {
        let listener = SECCOMP_FILTER_FLAG_NEW_LISTENER as u32;
        let reply = libc::SECCOMP_IOCTL_NOTIF_SEND as u32;
        match self {
            Self::ListenerTaken => Vec::new(),
            Self::OldContainer => [libc::SYS_ptrace, libc::SYS_process_vm_readv]
                .map(|call| refuse(BPF_JEQ, call as u32, EPERM))
                .concat(),
            Self::Linux4_18 => [
                refuse(BPF_JGE, FIRST_CALL_AFTER_4_18, ENOSYS),
                refuse_if(libc::SYS_seccomp, 1, BPF_JSET, listener, EINVAL),
                refuse_if(libc::SYS_ptrace, 0, BPF_JEQ, PTRACE_GET_SYSCALL_INFO, EIO),
            ]
            .concat(),
            Self::Linux5_4 => [
                refuse(BPF_JGE, FIRST_CALL_AFTER_5_4, ENOSYS),
                refuse_if(libc::SYS_ioctl, 1, BPF_JEQ, reply, EINVAL),
            ]
            .concat(),
            Self::OldContainerOn4_18 => {
                [Self::OldContainer, Self::Linux4_18].map(Self::refusals).concat()
            }
        }
    }
}

/// Fails the calls whose numbers compare so with `number`.
fn refuse(comparison: u32, number: u32, error: i32) -> Vec<sock_filter> {
    vec![load(offset_of!(seccomp_data, nr)), step(BPF_JMP | comparison, number, 1), fail(error)]
}

/// Fails `call` if its argument at `position` compares so with `value`.
fn refuse_if(
    call: c_long,
    position: usize,
    comparison: u32,
    value: u32,
    error: i32,
) -> Vec<sock_filter> {
    vec![
        load(offset_of!(seccomp_data, nr)),
        step(BPF_JMP | BPF_JEQ, call as u32, 3),
        load(offset_of!(seccomp_data, args) + 8 * position),
        step(BPF_JMP | comparison, value, 1),
        fail(error),
    ]
}

fn load(offset: usize) -> sock_filter {
    step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0)
}

fn fail(error: i32) -> sock_filter {
    step(BPF_RET, libc::SECCOMP_RET_ERRNO | error as u32, 0)
}

fn step(code: u32, k: u32, skipped_if_false: u8) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: skipped_if_false, k }
}
