//! What a tracer asks of the kernel. A request to a thread that was killed meanwhile does nothing.

use std::ffi::{c_int, c_long, c_ulong};
use std::{io, mem};

use libc::pid_t;

use crate::observe::calls::HeldCall;
use crate::observe::filter::FOREIGN_CALL;

/// Where `user_regs_struct` has a call's number and its arguments, on x86-64 or else on AArch64.
const REGISTERS: (usize, [usize; 6]) = if cfg!(target_arch = "x86_64") {
    (15, [14, 13, 12, 7, 9, 8])
} else {
    (8, [0, 1, 2, 3, 4, 5])
};

/// Since Linux 4.7 a wait always covers tracees, so this leaves out only our ordinary children.
const ONLY_TRACEES: c_int = libc::__WCLONE | libc::__WNOTHREAD;

/// Stands for every tracee of this thread.
pub(super) const ANY: pid_t = -1;

#[derive(PartialEq, Eq)]
pub(super) enum Change {
    Ended,
    Other,
}

/// # Safety
/// If the request takes a pointer, `data` must be one that is valid for it.
unsafe fn ptrace(request: c_long, thread: pid_t, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: the caller vouches for `data`.
    match unsafe { libc::syscall(libc::SYS_ptrace, request, thread as c_long, address, data) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Traces `process` and all that it starts. They are killed if this thread ends.
pub(super) fn seize(process: pid_t) -> io::Result<()> {
    let options = libc::PTRACE_O_TRACESECCOMP
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEEXEC
        | libc::PTRACE_O_EXITKILL;
    // SAFETY: the request takes flags.
    unsafe { ptrace(libc::PTRACE_SEIZE as _, process, 0, options as usize) }
}

/// Lets a stopped thread run, and delivers `signal` unless that is 0.
pub(super) fn resume(thread: pid_t, signal: c_int) {
    // SAFETY: the request takes a signal.
    let _ = unsafe { ptrace(libc::PTRACE_CONT as _, thread, 0, signal as usize) };
}

/// Leaves a thread that job control has stopped to wait for `SIGCONT`.
pub(super) fn leave_stopped(thread: pid_t) {
    // SAFETY: the request takes nothing.
    let _ = unsafe { ptrace(libc::PTRACE_LISTEN as _, thread, 0, 0) };
}

/// The number of a thread that has ended may be another's by now.
pub(super) fn kill_if_traced(thread: pid_t) {
    // SAFETY: neither call takes a pointer. Only the thread's tracer can interrupt it.
    unsafe {
        if ptrace(libc::PTRACE_INTERRUPT as _, thread, 0, 0).is_ok() {
            libc::kill(thread, libc::SIGKILL);
        }
    }
}

/// What `parent` has just started.
pub(super) fn new_thread(parent: pid_t) -> Option<pid_t> {
    event_message(parent).ok().map(|thread| thread as pid_t)
}

fn event_message(thread: pid_t) -> io::Result<c_ulong> {
    let mut message: c_ulong = 0;
    // SAFETY: the request writes one `c_ulong`.
    unsafe { ptrace(libc::PTRACE_GETEVENTMSG as _, thread, 0, &raw mut message as usize) }?;
    Ok(message)
}

/// The call at which the filter has stopped `thread`. `None` if the thread was killed meanwhile.
pub(super) fn held_call(thread: pid_t) -> Option<HeldCall> {
    // `PTRACE_GET_SYSCALL_INFO` would tell all of this, but needs Linux 5.3.
    let mut registers = [0_u64; 16];
    let mut buffer =
        libc::iovec { iov_base: registers.as_mut_ptr().cast(), iov_len: size_of_val(&registers) };
    let (request, set) = (libc::PTRACE_GETREGSET as _, libc::NT_PRSTATUS as usize);
    // SAFETY: the request fills the buffer with as many registers as fit.
    let read = unsafe { ptrace(request, thread, set, &raw mut buffer as usize) };
    let is_native = match read.and_then(|()| event_message(thread)) {
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => return None,
        message => message.is_ok_and(|message| message != FOREIGN_CALL.into()),
    };
    let number = is_native.then_some((registers[REGISTERS.0] as c_int).into());
    Some(HeldCall { id: 0, thread, number, args: REGISTERS.1.map(|at| registers[at]) })
}

/// Waits until `tracee` has a new status, and leaves that in place.
pub(super) fn peek(tracee: pid_t, options: c_int) -> io::Result<Change> {
    let options = options | libc::WEXITED | libc::WNOWAIT | ONLY_TRACEES;
    // SAFETY: zeroes are valid for the struct, and the call writes only to it.
    let mut info: libc::siginfo_t = unsafe { mem::zeroed() };
    uninterrupted(|| unsafe { libc::waitid(libc::P_PID, tracee as _, &mut info, options) })?;
    let has_ended = [libc::CLD_EXITED, libc::CLD_KILLED, libc::CLD_DUMPED].contains(&info.si_code);
    Ok(if has_ended { Change::Ended } else { Change::Other })
}

/// Takes the next status of `tracee`, and returns it with the thread that it belongs to.
pub(super) fn wait(tracee: pid_t) -> io::Result<(pid_t, c_int)> {
    let mut status = 0;
    // SAFETY: the call writes only to `status`.
    let thread = uninterrupted(|| unsafe { libc::waitpid(tracee, &mut status, ONLY_TRACEES) })?;
    Ok((thread, status))
}

fn uninterrupted(mut call: impl FnMut() -> c_int) -> io::Result<c_int> {
    loop {
        match (call(), io::Error::last_os_error()) {
            (-1, error) if error.kind() == io::ErrorKind::Interrupted => {}
            (-1, error) => return Err(error),
            (result, _) => return Ok(result),
        }
    }
}
