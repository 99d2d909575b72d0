//! Input files, mapped so that only the bytes that are looked at get read.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use offcc_formats::device_code::{self, Unit};
use offcc_formats::{Region, archive};

pub(crate) struct Input {
    pub(crate) path: PathBuf,
    contents: Box<dyn AsRef<[u8]>>,
}

impl Input {
    /// `-` is standard input.
    pub(crate) fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let contents = if path == Path::new("-") { read(io::stdin()) } else { map(path) };
        let contents = contents.with_context(|| format!("cannot read '{}'", path.display()))?;
        Ok(Self { path: path.into(), contents })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        (*self.contents).as_ref()
    }

    pub(crate) fn region(&self) -> Region<'_> {
        Region::new(self.bytes())
    }

    /// The quoted path, for error messages.
    pub(crate) fn name(&self) -> String {
        format!("'{}'", self.path.display())
    }

    /// Calls `visit` with each member of an archive and its name, or with the file itself and
    /// `None` if it is no archive. Errors are prefixed with the names of the file and the member.
    pub(crate) fn each_object(
        &self,
        mut visit: impl FnMut(Option<&Path>, Region) -> Result<()>,
    ) -> Result<()> {
        if !archive::is_archive(self.bytes()) {
            return visit(None, self.region()).with_context(|| self.name());
        }
        for member in archive::read(self.region()).with_context(|| self.name())? {
            let name = Path::new(OsStr::from_bytes(member.name));
            let result = match member.data {
                Some(data) => visit(Some(name), data),
                None => self.thin_member(name).and_then(|file| visit(Some(name), file.region())),
            };
            result.with_context(|| format!("'{}({})'", self.path.display(), name.display()))?;
        }
        Ok(())
    }

    /// Visits each unit of GPU code, with the archive member that it is in.
    pub(crate) fn each_unit(
        &self,
        mut visit: impl FnMut(Option<&Path>, &Unit) -> Result<()>,
    ) -> Result<()> {
        self.each_object(|member, file| {
            let units = device_code::scan(file)?;
            ensure!(units.is_some() || member.is_some(), "not an object, archive or GPU image");
            // Each unit is dropped before the next, and with it anything that was decompressed.
            units.into_iter().flatten().try_for_each(|unit| visit(member, &unit))
        })
    }

    fn thin_member(&self, name: &Path) -> Result<Self> {
        let path = Path::new(".").join(self.path.with_file_name("")).join(name);
        // An archive could name a device or a pipe, and reading that might never end.
        let is_special = path.metadata().is_ok_and(|metadata| !metadata.is_file());
        ensure!(!is_special, "'{}' is not a regular file", path.display());
        Self::open(path)
    }
}

fn map(path: &Path) -> io::Result<Box<dyn AsRef<[u8]>>> {
    let file = File::open(path)?;
    if !file.metadata()?.is_file() {
        return read(file);
    }
    // SAFETY: like linkers, we rely on nobody changing an input while we run. Our own outputs
    // replace a file; they never write into it.
    Ok(Box::new(unsafe { Mmap::map(&file) }?))
}

fn read(mut stream: impl Read) -> io::Result<Box<dyn AsRef<[u8]>>> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes)?;
    Ok(Box::new(bytes))
}
