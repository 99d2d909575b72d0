//! Tells the user, once, that this machine lets no tool be observed.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::time::Duration;

use crate::Cache;

const PAUSE: Duration = Duration::from_secs(24 * 60 * 60);
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);
/// CMake and Meson try the compiler in these folders, and hide what it prints.
const TRIAL_FOLDERS: [&str; 2] = ["CMakeFiles", "meson-private"];

/// The machine's limits are the same for every cache of this process.
static CAUSE: OnceLock<String> = OnceLock::new();

pub(super) fn note_cause(cause: String) {
    let _ = CAUSE.set(cause);
}

impl Cache {
    /// What lets tools be observed again.
    pub const OBSERVER_REMEDY: &str = "allow ptrace (in Docker, --cap-add=SYS_PTRACE; on the \
        host, kernel.yama.ptrace_scope of 0 or 1) and build outside strace or a debugger; or set \
        OFFCC_CACHE=off";

    /// Why the machine did not let this process observe a tool, if that has happened.
    pub fn why_unobserved(&self) -> Option<&'static str> {
        CAUSE.get().map(String::as_str)
    }

    /// Whether to warn of that now. On one machine, one caller a day is told to.
    pub fn claim_daily_warning(&self) -> bool {
        let mut folders = self.config.working_dir.iter();
        !folders.any(|folder| TRIAL_FOLDERS.iter().any(|trial| folder == *trial))
            && claim().unwrap_or(true)
    }
}

/// The file's date is that of the last warning, unless it is empty.
fn claim() -> io::Result<bool> {
    let folder = offcc_locks::runtime_folders().find(|it| offcc_locks::ensure_private(it).is_ok());
    let path = folder.ok_or(io::ErrorKind::NotFound)?.join("unobserved");
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    offcc_locks::lock_file(&file, LOCK_TIMEOUT)?;
    let status = file.metadata()?;
    let is_due = status.len() == 0 || status.modified()?.elapsed().is_ok_and(|age| age > PAUSE);
    if is_due {
        file.write_all_at(b"\n", 0)?;
    }
    Ok(is_due)
}
