//! A real limit on memory: a cgroup below this process's own.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

pub(super) struct Cgroup {
    folder: PathBuf,
}

impl Cgroup {
    /// Needs version 1 of the memory controller, in which a cgroup with processes may have children.
    pub(super) fn new(limit: Option<u64>) -> Result<Self> {
        const NEEDS: &str =
            "this benchmark needs the right to make cgroups of version 1 for memory";
        let memberships = fs::read_to_string("/proc/self/cgroup")?;
        let own =
            memberships.lines().find_map(|line| line.split_once(":memory:")).context(NEEDS)?;
        let folder = TempDir::with_prefix_in("offcc-", format!("/sys/fs/cgroup/memory{}", own.1));
        let cgroup = Self { folder: folder.context(NEEDS)?.keep() };
        if let Some(limit) = limit {
            fs::write(cgroup.folder.join("memory.limit_in_bytes"), limit.to_string())?;
            fs::write(cgroup.folder.join("memory.swappiness"), "0")?;
        }
        Ok(cgroup)
    }

    pub(super) fn confine(&self, command: &mut Command) -> Result<()> {
        let members = File::options().write(true).open(self.folder.join("cgroup.procs"))?;
        // SAFETY: this is one system call.
        unsafe { command.pre_exec(move || (&members).write_all(b"0")) };
        Ok(())
    }

    pub(super) fn peak(&self) -> Result<u64> {
        Ok(fs::read_to_string(self.folder.join("memory.max_usage_in_bytes"))?.trim().parse()?)
    }

    /// How many processes the kernel has killed in it.
    pub(super) fn kills(&self) -> Result<u64> {
        let text = fs::read_to_string(self.folder.join("memory.oom_control"))?;
        let count = text.lines().find_map(|line| line.strip_prefix("oom_kill "));
        Ok(count.context("the kernel does not count its kills")?.parse()?)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.folder);
    }
}
