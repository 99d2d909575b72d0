//! The scratch folder in which a pass's shortcuts keep their files.

use std::path::Path;

use offcc_cache::Task;
use offcc_job::PreambleScope;
use tempfile::TempDir;

use crate::cutoff::IrDump;
use crate::pass::Pass;
use crate::preamble::Finder;

/// Shortcuts write a preamble and a module of text into `TMPDIR`. With less room than this they could
/// take what the command's own jobs need.
const LEAST_ROOM: u64 = 256 << 20;

pub(crate) struct Workspace {
    pub(crate) scratch: TempDir,
    /// The job's, which may also read the files in `scratch`.
    pub(crate) task: Task,
    /// `None` if the pass cannot be stopped to look at its IR.
    pub(crate) ir_dump: Option<IrDump>,
}

impl Workspace {
    /// The error says why there is none, as a clause.
    pub(crate) fn new(pass: &Pass, task: &Task) -> Result<Self, String> {
        let scratch = scratch_folder(&pass.job.private).ok_or("TMPDIR has under 256 MiB free")?;
        let task = Task { scratch: Some(scratch.path().into()), ..task.clone() };
        let ir_dump = IrDump::of(pass, &scratch.path().join("code"));
        Ok(Self { scratch, task, ir_dump })
    }

    /// The error says why the pass can have no preamble, as a clause.
    pub(crate) fn finder<'a>(
        &self,
        pass: &Pass<'a>,
        scope: PreambleScope,
    ) -> Result<Finder<'a>, String> {
        Finder::new(pass, &self.task, scope, self.ir_dump.is_some())
    }
}

fn scratch_folder(private: &Path) -> Option<TempDir> {
    let disk = rustix::fs::statvfs(private).ok()?;
    // Some file systems have no size.
    let has_room = disk.f_blocks == 0 || disk.f_bavail.saturating_mul(disk.f_frsize) >= LEAST_ROOM;
    has_room.then(|| tempfile::tempdir_in(private).ok())?
}
