//! The compressed form: a short header, then a whole bundle as one zlib or zstd stream.

use std::io::{self, Write};
use std::thread;

use zstd::zstd_safe::{self, CParameter};

use super::binary::{Listed, Row, read_table};
use super::{COMPRESSED_MAGIC, MAGIC};
use crate::compression::Packed;
use crate::hash::md5_low;
use crate::region::Allowance;
use crate::{Compression, Region, Result};

/// How much to decompress at first to read the table. It is enough for a thousand entries.
const INITIAL_TABLE_SIZE: u64 = 64 << 10;

/// A compressed bundle of version 1, 2 or 3. As with LLVM, its hash is not checked.
#[derive(Clone, Copy, Debug)]
pub struct Compressed<'a> {
    stored: Region<'a>,
    packed: Packed<'a>,
}

impl<'a> Compressed<'a> {
    /// Reads the header at the start of `region`.
    pub fn read(region: Region<'a>) -> Result<Self> {
        if !region.bytes().starts_with(COMPRESSED_MAGIC) {
            return Err(region.error(0, "expected a compressed bundle"));
        }
        let header = |size| region.part(0, size, "compressed bundle header");
        let method = match header(8)?.field(6, 2) {
            0 => Compression::Zlib,
            1 => Compression::Zstd,
            other => return Err(region.error(6, format!("unknown compression method {other}"))),
        };
        let (header_size, stored_size, size) = match header(8)?.field(4, 2) {
            1 => (20, 20 + stream_size(method, region.after(20)), header(20)?.field(8, 4)),
            2 => (24, header(24)?.field(8, 4), header(24)?.field(12, 4)),
            3 => (32, header(32)?.field(8, 8), header(32)?.field(16, 8)),
            other => {
                let message = format!("unsupported compressed bundle version {other}");
                return Err(region.error(4, message));
            }
        };
        if stored_size < header_size {
            return Err(region.error(8, "compressed bundle is smaller than its header"));
        }
        let stored = region.part(0, stored_size, "compressed bundle")?;
        Ok(Self { stored, packed: Packed::new(method, stored.after(header_size), size)? })
    }

    /// The header and the compressed data.
    pub fn stored(&self) -> Region<'a> {
        self.stored
    }

    /// The compression method.
    pub fn method(&self) -> Compression {
        self.packed.method
    }

    /// The size of the bundle inside.
    pub fn size(&self) -> u64 {
        self.packed.size
    }

    /// The bundle inside.
    pub fn decompress(&self) -> Result<Vec<u8>> {
        self.packed.unpack()
    }

    /// At least the first `size` bytes of the bundle inside.
    pub(crate) fn decompress_start(&self, size: u64) -> Result<Vec<u8>> {
        self.packed.unpack_start(size)
    }

    /// The table of the binary bundle inside, for which only its start is decompressed.
    pub fn list(&self) -> Result<Vec<Listed>> {
        let mut wanted = INITIAL_TABLE_SIZE;
        loop {
            let start = self.decompress_start(wanted)?;
            match read_table(Region::new(&start)) {
                Ok((rows, _)) => {
                    return self.check(&rows);
                }
                Err(_) if wanted < self.size() && start.starts_with(MAGIC) => wanted *= 8,
                Err(error) => return Err(error.in_data_decoded_from(self.stored.offset())),
            }
        }
    }

    fn check(&self, rows: &[Row]) -> Result<Vec<Listed>> {
        let mut left = Allowance::size_for(self.size());
        let rows = rows.iter().map(|&Row { id, offset, size }| {
            if offset.saturating_add(size) > self.size() || size > left {
                return Err(self.stored.error(0, format!("entry {id:?} does not fit its bundle")));
            }
            left -= size;
            Ok(Listed { id: id.to_owned(), offset, size })
        });
        rows.collect()
    }
}

/// The size of the compressed stream, which version 1 does not store. A zstd frame shows where it
/// ends; a zlib stream is taken to fill the rest of the input.
fn stream_size(method: Compression, rest: Region) -> u64 {
    match (method, zstd_safe::find_frame_compressed_size(rest.bytes())) {
        (Compression::Zstd, Ok(size)) => size as u64,
        _ => rest.size(),
    }
}

/// How [`write_compressed`] works.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct CompressionOptions {
    /// The zstd level. The default is 3.
    pub level: Option<i32>,
    /// Write version 3 even if version 2, which LLVM 19 and older HIP runtimes need, can hold the
    /// sizes.
    pub version_3: bool,
}

/// Writes the whole of `bundle`, binary or text, compressed with zstd.
pub fn write_compressed(
    out: &mut dyn Write,
    bundle: &[u8],
    options: CompressionOptions,
) -> io::Result<()> {
    let mut compressor = zstd::bulk::Compressor::new(options.level.unwrap_or(3))?;
    // The images for two architectures are similar, but lie further apart than zstd's usual window.
    compressor.set_parameter(CParameter::EnableLongDistanceMatching(true))?;
    let (hash, stream) = thread::scope(|scope| {
        let hash = thread::Builder::new().spawn_scoped(scope, || md5_low(bundle))?;
        let stream = compressor.compress(bundle)?;
        io::Result::Ok((hash.join().expect("hashing does not panic"), stream))
    })?;
    out.write_all(&header(stream.len() as u64, bundle.len() as u64, hash, options.version_3))?;
    out.write_all(&stream)
}

fn header(stream_size: u64, size: u64, hash: u64, version_3: bool) -> Vec<u8> {
    let (version, sizes) = match (u32::try_from(24 + stream_size), u32::try_from(size)) {
        (Ok(total), Ok(size)) if !version_3 => (2, [total, size].map(u32::to_le_bytes).concat()),
        _ => (3, [32 + stream_size, size].map(u64::to_le_bytes).concat()),
    };
    [COMPRESSED_MAGIC, &[version, 0, 1, 0], &sizes, &hash.to_le_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use super::header;

    #[test]
    fn sizes_past_32_bits_take_version_3() {
        let most = u64::from(u32::MAX);
        let version = |stream_size, size| header(stream_size, size, 0, false)[4];
        assert_eq!(
            [version(most - 24, most), version(most - 23, 1), version(1, most + 1)],
            [2, 3, 3]
        );
    }
}
