//! Writes output files atomically.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use tempfile::{Builder, TempPath};

/// A complete output that is not yet in place. Dropping it leaves nothing behind.
pub(crate) struct Staged {
    path: PathBuf,
    temporary: Temporary,
}

enum Temporary {
    /// An `O_TMPFILE` file, which leaves nothing behind even if the process is killed.
    Unnamed(File),
    /// For file systems without `O_TMPFILE`, such as NFS.
    Named(TempPath),
    /// A stream or a device, which has been written already.
    Written,
}

/// Writes the file `path`, or standard output for `-`.
pub(crate) fn write(
    path: impl AsRef<Path>,
    stdout: &mut dyn Write,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    stage(path, stdout, contents)?.commit()
}

/// Like [`write()`], for one of several outputs that should appear together.
pub(crate) fn stage(
    path: impl AsRef<Path>,
    stdout: &mut dyn Write,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<Staged> {
    let path = path.as_ref();
    let staged = if path == Path::new("-") {
        contents(stdout).map(|()| Staged { path: path.into(), temporary: Temporary::Written })
    } else if path.is_symlink() && path.is_file() && !is_a_descriptor(path) {
        fs::canonicalize(path).and_then(|target| Staged::replacing(target, contents))
    } else if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
        let written = File::create(path).and_then(|file| fill(&file, contents));
        written.map(|()| Staged { path: path.into(), temporary: Temporary::Written })
    } else {
        Staged::replacing(path.into(), contents)
    };
    staged.with_context(|| cannot_write(path))
}

/// Like [`write()`], but whatever is at `path` is replaced: a link there is not followed.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let staged = Staged::replacing(path.into(), |file| file.write_all(bytes));
    staged.with_context(|| cannot_write(path))?.commit()
}

/// Text from an input, made safe as part of a file name.
pub(crate) fn sanitize_file_name(text: &str) -> String {
    text.replace(|letter: char| letter == '/' || letter.is_control(), "_")
}

impl Staged {
    fn replacing(
        path: PathBuf,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Self> {
        let (flags, mode) = (OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, 0o666);
        let unnamed = rustix::fs::open(folder(&path), flags, Mode::from(mode)).map(File::from);
        let temporary = match unnamed.ok().filter(|file| descriptor_path(file).exists()) {
            Some(file) => {
                fill(&file, contents)?;
                Temporary::Unnamed(file)
            }
            None => {
                let permissions = Permissions::from_mode(mode);
                let file = Builder::new().permissions(permissions).tempfile_in(folder(&path))?;
                fill(file.as_file(), contents)?;
                Temporary::Named(file.into_temp_path())
            }
        };
        Ok(Self { path, temporary })
    }

    pub(crate) fn commit(self) -> Result<()> {
        let Self { path, temporary } = self;
        let link = |file: &File, name: &Path| {
            Ok(rustix::fs::linkat(CWD, descriptor_path(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
        };
        let named = match temporary {
            Temporary::Written => return Ok(()),
            Temporary::Named(name) => Ok(name),
            Temporary::Unnamed(file) => Builder::new()
                .make_in(folder(&path), |name| link(&file, name))
                .map(|linked| linked.into_temp_path()),
        };
        named.and_then(|name| Ok(name.persist(&path)?)).with_context(|| cannot_write(&path))
    }
}

fn fill(file: &File, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut buffered = BufWriter::with_capacity(64 << 10, file);
    contents(&mut buffered)?;
    buffered.flush()
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Whether `path` is a link such as `/dev/stdout`. The open file behind it must be written in
/// place, not replaced.
fn is_a_descriptor(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|start| path.starts_with(start))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write '{}'", path.display())
}
