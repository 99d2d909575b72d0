//! The folder for the state that a user's offcc processes on one machine share.

use std::env;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::process::geteuid;

/// Folders for the state that a user's offcc processes share, in order of preference.
pub fn runtime_folders() -> impl Iterator<Item = PathBuf> {
    // Batch systems and `su` pass on a runtime folder that is absent or another user's.
    let runtime = env::var_os("XDG_RUNTIME_DIR").map(|folder| Path::new(&folder).join("offcc"));
    let fallback = PathBuf::from(format!("/tmp/offcc-{}", geteuid().as_raw()));
    runtime.into_iter().filter(|folder| folder.is_absolute()).chain([fallback])
}

/// Makes sure that `path` is a real folder that only this user can change.
pub fn ensure_private(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => check_private(path),
        other => other,
    }
}

/// The same for a folder that must exist already.
pub fn check_private(path: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(path)?;
    let ours = metadata.uid() == geteuid().as_raw() && metadata.mode() & 0o022 == 0;
    if ours && metadata.is_dir() { Ok(()) } else { Err(ErrorKind::PermissionDenied.into()) }
}
