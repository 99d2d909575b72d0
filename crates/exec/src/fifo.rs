//! Named pipes, through which processes pass slots and wake each other.

use std::fs::{self, File};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

/// Opens a fifo so that neither opening, reading nor writing blocks, and reading never ends.
pub(crate) fn open_fifo(path: &Path) -> Option<File> {
    fs::metadata(path).ok().filter(|metadata| metadata.file_type().is_fifo())?;
    File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path).ok()
}
