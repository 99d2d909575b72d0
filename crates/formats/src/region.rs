//! Byte slices with their offset in the file, and the bounds-checked reads that all formats share.

use std::fmt;

use crate::{Error, Result};

/// A part of a file. Its offset lets an error deep in nested containers point into the file.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Region<'a> {
    bytes: &'a [u8],
    offset: u64,
}

impl<'a> Region<'a> {
    /// A whole file.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, offset: 0 }
    }

    /// The contents.
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// The offset of the first byte in the file.
    pub fn offset(self) -> u64 {
        self.offset
    }

    /// The number of bytes.
    pub fn size(self) -> u64 {
        self.bytes.len() as u64
    }

    pub(crate) fn error(self, at: u64, message: impl fmt::Display) -> Error {
        Error::new(self.offset + at.min(self.size()), message)
    }

    /// The `size` bytes at `start`, which the error calls `what`.
    pub(crate) fn part(self, start: u64, size: u64, what: &str) -> Result<Self> {
        let left = self.size().saturating_sub(start);
        if start > self.size() || size > left {
            let message = format_args!("truncated {what}: needs {size} bytes, {left} are left");
            return Err(self.error(start, message));
        }
        let bytes = &self.bytes[start as usize..][..size as usize];
        Ok(Self { bytes, offset: self.offset + start })
    }

    /// Everything from `start` on, which is nothing if that is past the end.
    pub(crate) fn after(self, start: u64) -> Self {
        let start = start.min(self.size());
        Self { bytes: &self.bytes[start as usize..], offset: self.offset + start }
    }

    /// `count` records of `size` bytes each.
    pub(crate) fn records(
        self,
        start: u64,
        count: u64,
        size: u64,
        what: &str,
    ) -> Result<impl Iterator<Item = Self> + use<'a>> {
        let table = self.part(start, count.saturating_mul(size), what)?;
        let records = table.bytes.chunks_exact(size as usize).zip(0..);
        Ok(records.map(move |(bytes, index)| Self { bytes, offset: table.offset + index * size }))
    }

    /// A little-endian field of a header whose size has been checked.
    pub(crate) fn field(self, at: usize, width: usize) -> u64 {
        let mut word = [0; 8];
        word[..width].copy_from_slice(&self.bytes[at..at + width]);
        u64::from_le_bytes(word)
    }

    /// The bytes from `start` up to the next NUL.
    pub(crate) fn c_string(self, start: u64) -> Result<Self> {
        let length = memchr::memchr(0, self.after(start).bytes);
        let length = length.ok_or_else(|| self.error(start, "string has no end"))?;
        self.part(start, length as u64, "string")
    }

    pub(crate) fn text(self, what: &str) -> Result<&'a str> {
        str::from_utf8(self.bytes).map_err(|_| self.error(0, format_args!("{what} is not UTF-8")))
    }

    /// Reads containers that lie one after another, as a linker leaves them: with zeros between.
    /// `read` returns the size of the one at the start of its argument, which is never zero.
    pub(crate) fn each_container(self, mut read: impl FnMut(Self) -> Result<u64>) -> Result<()> {
        let mut rest = self;
        while let Some(zeros) = rest.bytes.iter().position(|&byte| byte != 0) {
            rest = rest.after(zeros as u64);
            rest = rest.after(read(rest)?);
        }
        Ok(())
    }
}

impl fmt::Debug for Region<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} bytes at {:#x}", self.size(), self.offset)
    }
}

/// Caps the bytes that a file's tables refer to. Entries may share bytes, so without it a small
/// file could ask for work that is quadratic in its size.
pub(crate) struct Allowance(u64);

impl Allowance {
    /// Real files refer to each byte once, or to a name a few times.
    const TIMES_THE_FILE: u64 = 16;

    pub(crate) fn of(file: Region) -> Self {
        Self(Self::size_for(file.size()))
    }

    pub(crate) fn size_for(file_size: u64) -> u64 {
        file_size.saturating_mul(Self::TIMES_THE_FILE)
    }

    pub(crate) fn spend<'a>(&mut self, part: Region<'a>) -> Result<Region<'a>> {
        let too_often = || part.error(0, "too many entries refer to the same bytes");
        self.0 = self.0.checked_sub(part.size()).ok_or_else(too_often)?;
        Ok(part)
    }
}
