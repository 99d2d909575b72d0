//! Reads the path that a held call names, from the memory and the descriptors of its caller.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process;
use std::sync::LazyLock;

use libc::pid_t;

use super::calls::{Call, HeldCall};

/// The error is `PermissionDenied` if the caller's memory may not be read at all.
pub(super) fn path_in(held: &HeldCall, call: &Call) -> io::Result<PathBuf> {
    let path = read_path(held.thread, held.args[call.path])?;
    let folder = if call.has_folder { held.args[call.path - 1] as i32 } else { libc::AT_FDCWD };
    if folder == libc::AT_FDCWD || path.is_absolute() {
        return Ok(path);
    }
    Ok(fs::read_link(proc_folder(held.thread)?.join(format!("fd/{folder}")))?.join(path))
}

fn read_path(thread: pid_t, address: u64) -> io::Result<PathBuf> {
    const PAGE: usize = 4096;
    let mut path = Vec::new();
    while path.len() < libc::PATH_MAX as usize {
        // The page after the string's end may not be mapped.
        let (start, mut chunk) = (address as usize + path.len(), [0_u8; 256]);
        let length = chunk.len().min(PAGE - start % PAGE);
        let chunk = &mut chunk[..length];
        read_memory(thread, start, chunk)?;
        let end = chunk.iter().position(|&byte| byte == 0);
        path.extend(&chunk[..end.unwrap_or(length)]);
        if end.is_some() {
            break;
        }
    }
    Ok(OsString::from_vec(path).into())
}

/// The range must lie within one page, which is read whole or not at all.
fn read_memory(thread: pid_t, start: usize, bytes: &mut [u8]) -> io::Result<()> {
    let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let theirs = libc::iovec { iov_base: start as *mut _, iov_len: bytes.len() };
    // SAFETY: our side has room for that many bytes, and the kernel checks the other.
    if unsafe { libc::process_vm_readv(thread, &ours, 1, &theirs, 1, 0) } == bytes.len() as isize {
        return Ok(());
    }
    let error = io::Error::last_os_error();
    if !matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::Unsupported) {
        return Err(error);
    }
    // Older container profiles deny the call. The file is good only until the next `execve`.
    File::open(proc_folder(thread)?.join("mem"))?.read_exact_at(bytes, start as u64)
}

fn proc_folder(thread: pid_t) -> io::Result<PathBuf> {
    // In the `/proc` of another PID namespace, the number would name some other process.
    static IS_OURS: LazyLock<bool> = LazyLock::new(|| {
        fs::read_link("/proc/self").is_ok_and(|it| *it.as_os_str() == *process::id().to_string())
    });
    if !*IS_OURS {
        return Err(io::Error::new(
            ErrorKind::PermissionDenied,
            "/proc is missing or another PID namespace's",
        ));
    }
    Ok(format!("/proc/{thread}").into())
}
