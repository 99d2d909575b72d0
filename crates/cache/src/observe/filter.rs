//! The seccomp filter. It denies nothing, and holds each call that names a path.

use std::ffi::{c_long, c_ulong};
use std::io;
use std::mem::offset_of;

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ALLOW, seccomp_data,
    sock_filter,
};

use super::calls::{self, ARCHITECTURE};

/// What the filter tells a tracer about a call of another architecture.
pub(super) const FOREIGN_CALL: u32 = 1;

pub(super) struct Filter {
    program: Vec<sock_filter>,
    holds_closes: bool,
}

impl Filter {
    /// `action` is how seccomp holds a call.
    pub(super) fn new(action: u32, holds_closes: bool) -> io::Result<Self> {
        let unknown = || io::Error::new(io::ErrorKind::Unsupported, "the processor is unknown");
        let step = |code: u32, k: u32, jt, jf| sock_filter { code: code as u16, jt, jf, k };
        let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
        let [allow, hold, hold_foreign] =
            [SECCOMP_RET_ALLOW, action, action | FOREIGN_CALL].map(|it| step(BPF_RET, it, 0, 0));
        let mut program = vec![
            load(offset_of!(seccomp_data, arch)),
            step(BPF_JMP | BPF_JEQ, ARCHITECTURE.ok_or_else(unknown)?, 1, 0),
            hold_foreign,
            load(offset_of!(seccomp_data, nr)),
        ];
        for (number, flags) in held_calls(holds_closes) {
            let body = flags.map_or(vec![hold], |argument| {
                let has_no_path = step(BPF_JMP | BPF_JSET, libc::AT_EMPTY_PATH as u32, 0, 1);
                vec![load(offset_of!(seccomp_data, args) + 8 * argument), has_no_path, allow, hold]
            });
            program.push(step(BPF_JMP | BPF_JEQ, number as u32, 0, body.len() as u8));
            program.extend(body);
        }
        program.push(allow);
        Ok(Self { program, holds_closes })
    }

    /// Filters the calling thread, and every process that it starts, for good. Returns the result
    /// of `seccomp(2)`. It allocates nothing, so a child may call it after `fork`.
    pub(super) fn install(&self, flags: c_ulong) -> io::Result<c_long> {
        let filter = self.program.as_ptr().cast_mut();
        let program = libc::sock_fprog { len: self.program.len() as u16, filter };
        // Some kernels would otherwise turn on a mitigation that slows the compiler.
        let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        rustix::thread::set_no_new_privs(true)?;
        // SAFETY: the kernel only reads the program, which outlives the call.
        match unsafe {
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
        } {
            -1 => Err(io::Error::last_os_error()),
            result => Ok(result),
        }
    }

    /// The numbers of the calls that it holds.
    pub(super) fn numbers(&self) -> impl Iterator<Item = c_long> {
        held_calls(self.holds_closes).map(|(number, _)| number)
    }
}

/// Each number, with the position of the flags that may say that the call has no path.
fn held_calls(holds_closes: bool) -> impl Iterator<Item = (c_long, Option<usize>)> {
    let close = holds_closes.then_some((libc::SYS_close, None));
    calls::all().map(|call| (call.number, call.empty_path_flags)).chain(close)
}
