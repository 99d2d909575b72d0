//! Installs a toolchain into a folder of the user's.
//!
//! Each is put together under another name and renamed at the end, so an interrupted install
//! leaves nothing that could pass for complete.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{conda, debian};
use crate::process::Run;

pub(super) struct Download {
    pub(super) folder: &'static str,
    pub(super) source: Source,
    /// Rearranges the unpacked files.
    pub(super) finish: Option<fn(&Path) -> Result<()>>,
    /// A file whose presence shows that the install is complete.
    pub(super) marker_file: &'static str,
}

pub(super) enum Source {
    /// Wheels, each as `name==version`.
    Wheels(&'static [&'static str]),
    /// Debian packages that conflict with installed ones, and so are only unpacked.
    Packages(&'static [&'static str]),
    /// Packages that only Debian's testing suite has, unpacked with all that they depend on.
    Testing(&'static [&'static str]),
    /// conda-forge's packages, each as `name=version`, which go into the subfolder `env`.
    Conda(&'static [&'static str]),
    /// The same, without the packages that they depend on.
    CondaAlone(&'static [&'static str]),
}

impl PartialEq for Download {
    fn eq(&self, other: &Self) -> bool {
        self.folder == other.folder
    }
}

impl Download {
    pub(super) fn folder(&self, parent: &Path) -> PathBuf {
        parent.join(self.folder)
    }

    pub(super) fn marker_file(&self, parent: &Path) -> PathBuf {
        parent.join(self.folder).join(self.marker_file)
    }

    pub(super) fn uses_pip(&self) -> bool {
        matches!(self.source, Source::Wheels(_))
    }

    pub(super) fn uses_apt(&self) -> bool {
        matches!(self.source, Source::Packages(_) | Source::Testing(_))
    }

    /// Whether `parent` holds this download, in the pinned versions.
    pub(super) fn is_in(&self, parent: &Path) -> bool {
        let folder = parent.join(self.folder);
        let has_wheel = |wheel: &&str| {
            folder.join(wheel.replace('-', "_").replace("==", "-") + ".dist-info").exists()
        };
        self.marker_file(parent).exists()
            && match self.source {
                Source::Wheels(wheels) => wheels.iter().all(has_wheel),
                _ => true,
            }
    }

    pub(super) fn describe(&self, parent: &Path) -> String {
        let (how, names) = match self.source {
            Source::Wheels(wheels) => ("their makers' wheels", wheels),
            Source::Packages(packages) => ("unpacked Debian packages", packages),
            Source::Testing(packages) => ("unpacked from Debian's testing suite", packages),
            Source::Conda(packages) | Source::CondaAlone(packages) => {
                ("conda-forge's packages", packages)
            }
        };
        format!("into {}, {how}: {}", parent.join(self.folder).display(), names.join(" "))
    }

    pub(super) fn install(&self, parent: &Path) -> Result<()> {
        self.install_with(parent, |draft| match self.source {
            Source::Wheels(wheels) => pip()
                .args(["install", "--quiet", "--disable-pip-version-check", "--no-compile"])
                .args(["--no-deps", "--only-binary=:all:", "--target"])
                .arg(draft)
                .args(wheels)
                .env("PIP_ROOT_USER_ACTION", "ignore")
                .run(),
            Source::Packages(packages) => debian::unpack(packages, draft),
            Source::Testing(packages) => debian::unpack_testing(packages, draft),
            Source::Conda(packages) => conda::create(&draft.join("env"), packages.iter().copied()),
            Source::CondaAlone(packages) => {
                conda::create(&draft.join("env"), ["--no-deps"].iter().chain(packages).copied())
            }
        })
    }

    fn install_with(&self, parent: &Path, fetch: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        fs::create_dir_all(parent)?;
        let lock = File::open(parent)?;
        lock.lock()?;
        if self.is_in(parent) {
            // Another `cargo xtask setup` installed it while this one waited for the lock.
            return Ok(());
        }
        let staging = parent.join(".unfinished");
        if staging.exists() {
            fs::remove_dir_all(&staging)?;
        }
        let (draft, folder) = (staging.join("new"), parent.join(self.folder));
        fs::create_dir_all(&draft)?;
        fetch(&draft)?;
        if let Some(finish) = self.finish {
            finish(&draft)?;
        }
        if folder.exists() {
            fs::rename(&folder, staging.join("old"))?;
        }
        fs::rename(draft, folder)?;
        Ok(fs::remove_dir_all(staging)?)
    }
}

pub(super) fn pip() -> Command {
    let mut command = Command::new("python3");
    command.args(["-m", "pip"]);
    command
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    const TOOL: Download = Download {
        folder: "tool",
        source: Source::Wheels(&["some-tool==2.0"]),
        finish: None,
        marker_file: "marker_file",
    };

    fn unpack(folder: &Path, version: &str) -> Result<()> {
        fs::create_dir_all(folder.join(format!("some_tool-{version}.dist-info")))?;
        Ok(fs::write(folder.join("marker_file"), version)?)
    }

    #[test]
    fn an_interrupted_install_is_not_complete_and_leaves_nothing_in_the_next() {
        let parent = tempfile::tempdir().unwrap();
        let interrupted = TOOL.install_with(parent.path(), |draft| {
            unpack(draft, "2.0")?;
            fs::write(draft.join("half-written"), "")?;
            bail!("interrupted")
        });
        assert!(interrupted.is_err() && !TOOL.is_in(parent.path()));

        TOOL.install_with(parent.path(), |draft| unpack(draft, "2.0")).unwrap();
        assert!(TOOL.is_in(parent.path()));
        assert!(!parent.path().join("tool/half-written").exists());
        assert_eq!(fs::read_dir(&parent).unwrap().count(), 1);
    }

    #[test]
    fn another_version_is_replaced_and_the_pinned_one_is_kept() {
        let parent = tempfile::tempdir().unwrap();
        unpack(&parent.path().join("tool"), "1.0").unwrap();
        assert!(!TOOL.is_in(parent.path()));

        TOOL.install_with(parent.path(), |draft| unpack(draft, "2.0")).unwrap();
        TOOL.install_with(parent.path(), |_| bail!("fetched twice")).unwrap();
        assert_eq!(fs::read(parent.path().join("tool/marker_file")).unwrap(), b"2.0");
    }
}
