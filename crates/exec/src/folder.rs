//! The run's private folder, and the sweeping of those that killed runs left.
//!
//! A user's runs share one parent folder in `TMPDIR`, so a sweep never lists unrelated files. The
//! last run to end removes the parent. A folder `NAME` is in use while `NAME.lock` is locked. The
//! lock is taken before the folder is made, so a sweep cannot race with a run that is starting.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{self, Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, mem};

use anyhow::{Context, Result};
use offcc_locks::{check_private, ensure_private};
use rustix::process::geteuid;

const LOCK_EXTENSION: &str = "lock";
/// A link to the one file outside the folder that the run may have half written.
const SIBLING_LINK: &str = ".sibling";

/// A folder in `TMPDIR`. It is removed when it is dropped, or by a later run if this one is killed.
pub struct PrivateFolder {
    path: PathBuf,
    lock: Option<File>,
    shared_parent: PathBuf,
    names_given: AtomicUsize,
}

impl PrivateFolder {
    pub fn create() -> Result<Self> {
        let tmp = env::var_os("TMPDIR").filter(|tmp| !tmp.is_empty()).unwrap_or("/tmp".into());
        path::absolute(&tmp)
            .and_then(|tmp| Self::create_in(&tmp))
            .with_context(|| format!("unable to make a temporary folder in '{}'", tmp.display()))
    }

    fn create_in(tmp: &Path) -> io::Result<Self> {
        // Each retry means that another run removed the parent or the lock at the wrong moment.
        const ATTEMPTS: usize = 100;
        let shared_parent = shared_parent_in(tmp);
        sweep(&shared_parent);
        let mut attempts = (0..ATTEMPTS).map(|_| create_in_shared(&shared_parent));
        let created = attempts
            .find(|created| !matches!(created, Err(error) if error.kind() == ErrorKind::NotFound));
        let (path, lock) = match created {
            Some(Ok(created)) => created,
            // Another user owns the shared parent. Use `TMPDIR` itself, which is never swept.
            _ => create_locked(tmp)?,
        };
        Ok(Self { path, lock: Some(lock), shared_parent, names_given: AtomicUsize::new(0) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A path in the folder that nothing else uses.
    pub(crate) fn fresh_path(&self, purpose: &str) -> PathBuf {
        self.path.join(format!(".{purpose}-{}", self.names_given.fetch_add(1, Ordering::Relaxed)))
    }

    /// Calls `work` with an unused path beside `destination`, and removes any file left there.
    pub(crate) fn with_sibling(
        &self,
        destination: &Path,
        work: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<()> {
        let name = OsString::from_iter([".".as_ref(), self.path.file_name().unwrap_or_default()]);
        let sibling = path::absolute(destination)?.with_file_name(name);
        symlink(&sibling, self.path.join(SIBLING_LINK))?;
        let result = work(&sibling);
        remove_sibling(&self.path);
        result
    }
}

impl Drop for PrivateFolder {
    fn drop(&mut self) {
        remove(&self.path);
        // NFS keeps a deleted file in its folder for as long as it is open.
        drop(mem::take(&mut self.lock));
        let _ = fs::remove_dir(&self.shared_parent);
    }
}

fn shared_parent_in(tmp: &Path) -> PathBuf {
    tmp.join(format!("offcc-runs-{}", geteuid().as_raw()))
}

fn create_in_shared(parent: &Path) -> io::Result<(PathBuf, File)> {
    ensure_private(parent)?;
    let (path, lock) = create_locked(parent)?;
    // While the parent was empty, another user could have removed and recreated it.
    if let Err(error) = check_private(parent) {
        remove(&path);
        return Err(error);
    }
    Ok((path, lock))
}

/// Makes a locked folder. `NotFound` means that a concurrent sweep took the lock file.
fn create_locked(parent: &Path) -> io::Result<(PathBuf, File)> {
    let (lock, lock_path) = tempfile::Builder::new()
        .prefix("offcc-")
        .rand_bytes(10)
        .suffix(&format!(".{LOCK_EXTENSION}"))
        .make_in(parent, |path| File::create_new(path))?
        .into_parts();
    // Where locks do not work at all, no sweep can take this one either.
    if matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) || !lock_path.exists() {
        return Err(ErrorKind::NotFound.into());
    }
    let path = lock_path.with_extension("");
    DirBuilder::new().mode(0o700).create(&path)?;
    lock_path.keep()?;
    Ok((path, lock))
}

fn sweep(parent: &Path) {
    let Ok(entries) = check_private(parent).and_then(|()| fs::read_dir(parent)) else { return };
    for path in entries.flatten().map(|entry| entry.path()) {
        if path.extension() == Some(LOCK_EXTENSION.as_ref())
            && let Ok(lock) = File::options().write(true).open(&path)
            && lock.try_lock().is_ok()
        {
            remove(&path.with_extension(""));
        }
    }
}

/// If the folder cannot be removed, its lock file stays, so that a later sweep tries again.
fn remove(folder: &Path) {
    remove_sibling(folder);
    // A nested offcc keeps its private folder inside this one, and may have left a sibling file.
    sweep(&shared_parent_in(folder));
    if fs::remove_dir_all(folder).is_ok() || !folder.exists() {
        let _ = fs::remove_file(folder.with_extension(LOCK_EXTENSION));
    }
}

fn remove_sibling(folder: &Path) {
    let link = folder.join(SIBLING_LINK);
    if let Ok(sibling) = fs::read_link(&link) {
        let _ = fs::remove_file(sibling);
        let _ = fs::remove_file(link);
    }
}
