//! The cache's settings, from the environment.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail};
use bytesize::ByteSize;

const DEFAULT_SIZE: ByteSize = ByteSize::gib(10);

#[derive(Clone, Debug)]
pub struct CacheConfig {
    pub folder: PathBuf,
    /// In bytes.
    pub size_limit: u64,
    pub working_dir: PathBuf,
    /// The working folder as tools name it: `PWD`, if that leads to `working_dir`.
    pub(crate) logical_dir: PathBuf,
    /// The checkout's root, like ccache's `base_dir`. It counts only if an output contains it.
    pub base_dir: Option<PathBuf>,
    /// Work that outlives a command must not bring back a folder that the user has deleted.
    pub creates_folder: bool,
    /// Results are used and counted, but none is added.
    pub is_read_only: bool,
}

impl CacheConfig {
    /// Whether `OFFCC_CACHE` leaves the cache on.
    pub fn is_enabled() -> Result<bool> {
        match variable("OFFCC_CACHE").as_deref().map(OsStr::to_string_lossy).as_deref() {
            None | Some("on" | "1" | "read") => Ok(true),
            Some("off" | "0") => Ok(false),
            Some(other) => {
                bail!("invalid value '{other}' in OFFCC_CACHE; expected on, read or off")
            }
        }
    }

    /// `None` if the user has no home and names no folder.
    pub fn from_environment(
        working_dir: PathBuf,
        base_dir: Option<PathBuf>,
    ) -> Result<Option<Self>> {
        let size_limit = variable("OFFCC_CACHE_SIZE").map_or(Ok(DEFAULT_SIZE), parse_size)?.0;

        let Some(folder) = variable("OFFCC_CACHE_DIR").map(PathBuf::from).or_else(default_folder)
        else {
            return Ok(None);
        };
        let base_dir =
            Some(base_dir.unwrap_or(working_dir.clone())).filter(|it| needs_no_escaping(it));
        let folder = path::absolute(folder)?;
        let logical_dir = pwd_of(&working_dir).unwrap_or(working_dir.clone());
        Ok(Some(Self {
            folder,
            size_limit,
            working_dir,
            logical_dir,
            base_dir,
            creates_folder: true,
            is_read_only: variable("OFFCC_CACHE").is_some_and(|it| it == "read"),
        }))
    }

    #[cfg(test)]
    pub(crate) fn for_test(folder: &Path, working_dir: &Path) -> Self {
        Self {
            folder: folder.into(),
            size_limit: DEFAULT_SIZE.0,
            working_dir: working_dir.into(),
            logical_dir: working_dir.into(),
            base_dir: None,
            creates_folder: true,
            is_read_only: false,
        }
    }
}

fn default_folder() -> Option<PathBuf> {
    match variable("XDG_CACHE_HOME").map(PathBuf::from) {
        Some(folder) if folder.is_absolute() => Some(folder.join("offcc")),
        _ => Some(env::home_dir()?.join(".cache/offcc")),
    }
}

/// `PWD`, if it is an absolute path to `folder`. LLVM and `pwd -L` go by this rule.
fn pwd_of(folder: &Path) -> Option<PathBuf> {
    let inode = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let pwd = PathBuf::from(variable("PWD")?);
    (pwd == folder || pwd.is_absolute() && inode(&pwd)? == inode(folder)?).then_some(pwd)
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn parse_size(text: OsString) -> Result<ByteSize> {
    let text = text.to_string_lossy();
    text.parse().ok().with_context(|| {
        format!("invalid value '{text}' in OFFCC_CACHE_SIZE; expected a size such as 500M or 20G")
    })
}

/// Whether outputs can be searched for `folder`: no file format escapes these characters.
fn needs_no_escaping(folder: &Path) -> bool {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+@".contains(byte);
    folder.parent().is_some() && folder.as_os_str().as_encoded_bytes().iter().all(is_plain)
}
