//! The trace file: a JSON array to which many processes append. It is valid JSON after each append.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use offcc_locks::LockFile;
use serde_json::Value;

/// How the first event starts, since an object's keys are sorted.
const START: &[u8] = b"[\n{\"args\":{\"name\":";
const END: &str = "\n]\n";
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct TraceFile {
    path: PathBuf,
    file: File,
}

impl TraceFile {
    pub(super) fn open(path: PathBuf) -> Result<Self> {
        let open = || {
            let file =
                File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
            ensure!(file.metadata()?.is_file(), "it is not a regular file");
            // Accept a prefix of `START`, because another process may be writing it now.
            let mut start = [0; START.len()];
            let length = file.read_at(&mut start, 0)?;
            ensure!(START.starts_with(&start[..length]), "it holds something other than a trace");
            Ok(file)
        };
        let file =
            open().with_context(|| format!("cannot use '{}' for OFFCC_TRACE", path.display()))?;
        Ok(Self { path, file })
    }

    /// Adds one process's events, each with its row.
    pub(super) fn append(&self, events: Vec<(usize, Value)>) -> Result<()> {
        let result = match offcc_locks::lock_file(&self.file, LOCK_TIMEOUT) {
            Ok(()) => write(&self.file, events),
            Err(error) if offcc_locks::is_unsupported(&error) => self.write_with_lock_file(events),
            Err(error) => Err(error.into()),
        };
        let _ = self.file.unlock();
        result.with_context(|| format!("cannot add to the trace '{}'", self.path.display()))
    }

    fn write_with_lock_file(&self, events: Vec<(usize, Value)>) -> Result<()> {
        let mut lock = fs::canonicalize(&self.path)?.into_os_string();
        lock.push(".lock");
        let _lock = LockFile::wait_for(lock.as_ref(), LOCK_TIMEOUT)?;
        // Without a lock of the kernel's, only a new descriptor shows what other machines wrote.
        write(&File::options().write(true).open(&self.path)?, events)
    }
}

fn write(file: &File, events: Vec<(usize, Value)>) -> Result<()> {
    let length = file.metadata()?.len();
    let offset = length.saturating_sub(END.len() as u64);
    // Real process ids repeat in a long build, and across containers.
    let id = length + 1;
    let lines = events.into_iter().map(|(row, mut event)| {
        (event["pid"], event["tid"]) = (id.into(), (id + row as u64).into());
        event.to_string()
    });
    let opening = if length == 0 { "[" } else { "," };
    let text = format!("{opening}\n{}{END}", Vec::from_iter(lines).join(",\n"));
    let written = file.write_all_at(text.as_bytes(), offset);
    if written.is_err() {
        let _ = file.write_all_at(END.as_bytes(), offset);
        let _ = file.set_len(length);
    }
    Ok(written?)
}
