//! The kernel's side of watching a tool: see `seccomp_unotify(2)`.
//!
//! The filter denies nothing. It suspends each call that names a path until offcc has recorded it.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::mem::{self, offset_of};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ALLOW,
    SECCOMP_RET_USER_NOTIF, seccomp_data, seccomp_notif, sock_filter,
};

use super::calls::{self, ARCHITECTURE};

const SYNC_WAKE_UP: libc::c_ulong = 1;

pub(super) struct Listener(OwnedFd);

impl Listener {
    /// Watches the calling thread and every process that it starts from now on.
    pub(super) fn install(holds_closes: bool) -> io::Result<Self> {
        let mut filter = filter(ARCHITECTURE.ok_or(ErrorKind::Unsupported)?, holds_closes);
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // Some kernels would otherwise turn on a mitigation that slows the compiler.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        if !can_resume_calls() {
            return Err(io::Error::other("Linux 5.5 is needed"));
        }
        rustix::thread::set_no_new_privs(true)?;
        // SAFETY: the program outlives the call, and a result of 0 or more is a new descriptor.
        let listener = unsafe {
            match libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => OwnedFd::from_raw_fd(descriptor as _),
            }
        };
        // SAFETY: the request takes an integer. A kernel before 6.6 refuses it, and is only slower.
        unsafe {
            libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP)
        };
        Ok(Self(listener))
    }

    /// `None` if the caller was interrupted meanwhile.
    pub(super) fn receive(&self) -> Option<seccomp_notif> {
        // SAFETY: the kernel wants zeroes, which are valid, and fills the struct in.
        unsafe {
            let mut notice: seccomp_notif = mem::zeroed();
            let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
            (libc::ioctl(self.0.as_raw_fd(), request, &raw mut notice) == 0).then_some(notice)
        }
    }

    pub(super) fn resume(&self, notice: &seccomp_notif) {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let mut reply = libc::seccomp_notif_resp { id: notice.id, val: 0, error: 0, flags };
        // SAFETY: the request takes a pointer to this struct. It fails if the caller has gone.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut reply) };
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Linux 5.0 to 5.4 would hold a call and have no way to let it go on.
fn can_resume_calls() -> bool {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let mut numbers =
        release.split(|it: char| !it.is_ascii_digit()).map(|it| it.parse::<u32>().ok());
    (numbers.next().flatten(), numbers.next().flatten()) >= (Some(5), Some(5))
}

fn filter(architecture: u32, holds_closes: bool) -> Vec<sock_filter> {
    let step = |code: u32, k: u32, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let [allow, hold] =
        [SECCOMP_RET_ALLOW, SECCOMP_RET_USER_NOTIF].map(|it| step(BPF_RET, it, 0, 0));
    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        step(BPF_JMP | BPF_JEQ, architecture, 1, 0),
        hold,
        load(offset_of!(seccomp_data, nr)),
    ];
    let close = holds_closes.then_some((libc::SYS_close, None));
    for (number, flags) in
        calls::all().map(|call| (call.number, call.empty_path_flags)).chain(close)
    {
        let body = flags.map_or(vec![hold], |argument| {
            let has_no_path = step(BPF_JMP | BPF_JSET, libc::AT_EMPTY_PATH as u32, 0, 1);
            vec![load(offset_of!(seccomp_data, args) + 8 * argument), has_no_path, allow, hold]
        });
        program.push(step(BPF_JMP | BPF_JEQ, number as u32, 0, body.len() as u8));
        program.extend(body);
    }
    program.push(allow);
    program
}

/// The path at `address` in the memory of a caller that is being held.
pub(super) fn read_path(notice: &seccomp_notif, address: u64) -> Option<PathBuf> {
    const PAGE: usize = 4096;
    let mut path = Vec::new();
    while path.len() < libc::PATH_MAX as usize {
        // The page after the string's end may not be mapped.
        let (start, mut chunk) = (address as usize + path.len(), [0_u8; 256]);
        let length = chunk.len().min(PAGE - start % PAGE);
        let ours = libc::iovec { iov_base: chunk.as_mut_ptr().cast(), iov_len: length };
        let theirs = libc::iovec { iov_base: start as *mut _, iov_len: length };
        // SAFETY: our side has room for `length` bytes, and the kernel checks the other.
        let count = unsafe { libc::process_vm_readv(notice.pid as _, &ours, 1, &theirs, 1, 0) };
        let chunk = chunk.get(..usize::try_from(count).ok()?).filter(|it| !it.is_empty())?;
        let end = chunk.iter().position(|&byte| byte == 0);
        path.extend(&chunk[..end.unwrap_or(chunk.len())]);
        if end.is_some() {
            break;
        }
    }
    Some(OsString::from_vec(path).into())
}
