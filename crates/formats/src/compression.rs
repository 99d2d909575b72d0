//! Decompression that allocates for the data it gets, and does not trust the size in a header.

use std::io::{self, Read};

use crate::{Region, Result};

/// How bytes are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// A zlib stream.
    Zlib,
    /// A Zstandard frame.
    Zstd,
    /// One LZ4 block, with no frame.
    Lz4,
}

impl Compression {
    /// The method's usual name, in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Zlib => "zlib",
            Self::Zstd => "zstd",
            Self::Lz4 => "lz4",
        }
    }

    /// The most output that the method can code in one byte.
    fn best_ratio(self) -> u64 {
        match self {
            Self::Zlib => 1032,
            Self::Zstd => 32768,
            Self::Lz4 => 255,
        }
    }
}

/// Compressed bytes and the size that they claim to expand to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Packed<'a> {
    pub(crate) method: Compression,
    pub(crate) data: Region<'a>,
    pub(crate) size: u64,
}

impl<'a> Packed<'a> {
    pub(crate) fn new(method: Compression, data: Region<'a>, size: u64) -> Result<Self> {
        if size > data.size().saturating_mul(method.best_ratio()) {
            let (stored, name) = (data.size(), method.name());
            let message = format_args!("{stored} bytes of {name} data cannot expand to {size}");
            return Err(data.error(0, message));
        }
        Ok(Self { method, data, size })
    }

    pub(crate) fn unpack(self) -> Result<Vec<u8>> {
        self.unpack_start(self.size)
    }

    /// At least the first `wanted` bytes, or all if there are no more.
    pub(crate) fn unpack_start(self, wanted: u64) -> Result<Vec<u8>> {
        let damaged = |why: &dyn std::fmt::Display| {
            self.data.error(0, format_args!("damaged {} data: {why}", self.method.name()))
        };
        // Asking for one byte more detects a stream that is too long, and makes the decoder read to
        // the end and verify its checksum.
        let limit = if wanted < self.size { wanted } else { self.size + 1 };
        let bytes = self.decode(limit).map_err(|error| damaged(&error))?;
        if !(wanted.min(self.size)..=self.size).contains(&(bytes.len() as u64)) {
            return Err(damaged(&format_args!("it does not expand to {} bytes", self.size)));
        }
        Ok(bytes)
    }

    fn decode(self, limit: u64) -> io::Result<Vec<u8>> {
        let (input, mut bytes) = (self.data.bytes(), Vec::new());
        match self.method {
            Compression::Zlib => {
                flate2::bufread::ZlibDecoder::new(input).take(limit).read_to_end(&mut bytes)?;
            }
            Compression::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(input)?.single_frame();
                // Limit the window that a frame header can make the decoder allocate. Streaming
                // encoders use up to 8 MiB for any data; a larger window never needs to exceed the
                // data.
                decoder.window_log_max((self.size.max(1).ilog2() + 1).clamp(23, 30))?;
                decoder.take(limit).read_to_end(&mut bytes)?;
            }
            Compression::Lz4 => {
                bytes =
                    lz4_flex::decompress(input, self.size as usize).map_err(io::Error::other)?;
            }
        }
        Ok(bytes)
    }
}
