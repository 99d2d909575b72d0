//! The user's output paths: what is there now, and how a finished file gets there.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::IntoRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Access, AtFlags, CWD, PROC_SUPER_MAGIC, accessat, statfs};
use rustix::io::Errno;

use crate::folder::PrivateFolder;

pub(crate) enum Destination {
    /// A regular file, or nothing yet.
    File(FileIdentity),
    /// A device, fifo or open descriptor: written into, and never replaced or removed.
    Stream,
}

/// The same for all spellings of one path.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct FileIdentity {
    folder: (u64, u64),
    name: OsString,
}

impl Destination {
    pub(crate) fn of(path: &Path) -> io::Result<Self> {
        match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => return Err(Errno::ISDIR.into()),
            Ok(metadata) if !metadata.is_file() => return Ok(Self::Stream),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ if names_a_descriptor(path) => return Ok(Self::Stream),
            _ => {}
        }
        let folder = fs::metadata(folder_of(path))?;
        let name =
            path.file_name().filter(|_| !path.as_os_str().as_encoded_bytes().ends_with(b"/"));
        let name = name.ok_or(Errno::NOENT)?.to_owned();
        Ok(Self::File(FileIdentity { folder: (folder.dev(), folder.ino()), name }))
    }

    /// Finds out before any work is done whether publishing to `path` is bound to fail.
    pub(crate) fn check_writable(&self, path: &Path) -> io::Result<()> {
        let changed = match self {
            Self::File(_) => folder_of(path),
            Self::Stream => path,
        };
        Ok(accessat(CWD, changed, Access::WRITE_OK, AtFlags::empty())?)
    }
}

pub(crate) fn cannot_write(path: &Path) -> String {
    format!("unable to write output file '{}'", path.display())
}

/// Makes `staged` appear at `destination`, whole or not at all.
pub(crate) fn replace(staged: &Path, destination: &Path, folder: &PrivateFolder) -> io::Result<()> {
    match fs::rename(staged, destination) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            folder.with_sibling(destination, |sibling| {
                let (mut source, mut copy) = (File::open(staged)?, File::create_new(sibling)?);
                io::copy(&mut source, &mut copy)?;
                // This fails on file systems without permissions, which is harmless.
                let _ = copy.set_permissions(source.metadata()?.permissions());
                close(copy)?;
                fs::rename(sibling, destination)
            })
        }
        other => other,
    }
}

/// Appends, because `/dev/stdout` may be a file that already holds something.
pub(crate) fn write_into(staged: &Path, stream: &Path) -> io::Result<()> {
    io::copy(&mut File::open(staged)?, &mut File::options().append(true).open(stream)?).map(drop)
}

/// Network file systems may report a full disk only on `close`, and dropping a `File` ignores that.
fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is ours, and is not used again.
    match unsafe { libc::close(file.into_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether `path` leads into `/proc`, as `/dev/stdout` does even when that is a regular file.
fn names_a_descriptor(path: &Path) -> bool {
    let Ok(target) = fs::read_link(path) else { return false };
    let folder = folder_of(path);
    statfs(folder).is_ok_and(|system| system.f_type == PROC_SUPER_MAGIC)
        || names_a_descriptor(&folder.join(target))
}
