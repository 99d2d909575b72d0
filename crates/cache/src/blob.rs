//! Stored outputs. A blob is named by the digest of the output, and holds that or a zstd frame of it.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use zstd::zstd_safe::{self, MAGICNUMBER};

use crate::store::{RecordKind, Store};
use crate::{Digest, Task};

/// The fastest level that codes literals too.
const LEVEL: i32 = 1;
/// Compressing a smaller output, such as a depfile, saves little and would show in a hit's time.
const SMALLEST_COMPRESSED: usize = 32 << 10;

impl Store {
    /// Overwrites an existing blob, which repairs it if it was damaged.
    pub(crate) fn write_blob(&self, bytes: &[u8], task: &Task) -> io::Result<Digest> {
        let digest = Digest::of(bytes);
        let stays_plain = task.is_used_in_place || self.is_read_only;
        let stored = if stays_plain { bytes.into() } else { compressed(bytes) };
        self.write(&self.path(digest, RecordKind::Blob), &[&stored]).map(|()| digest)
    }

    pub(crate) fn read_blob(&self, digest: Digest) -> Option<Vec<u8>> {
        self.mark_used(digest, RecordKind::Blob);
        let path = self.path(digest, RecordKind::Blob);
        output_in(self.read_from_memory(&path).or_else(|| fs::read(&path).ok())?, digest)
    }

    pub(crate) fn copy_blob(&self, digest: Digest, destination: &Path, mode: u32) -> Option<()> {
        self.mark_used(digest, RecordKind::Blob);
        let (path, mut options) = (self.path(digest, RecordKind::Blob), File::options());
        let copy = options.write(true).create(true).truncate(true).mode(mode).open(destination);
        match self.read_from_memory(&path) {
            Some(blob) => copy_output(&blob[..], digest, copy.ok()?),
            None => copy_output(File::open(path).ok()?, digest, copy.ok()?),
        }
    }
}

fn compressed(bytes: &[u8]) -> Cow<'_, [u8]> {
    // An object is what a hit restores, so it stays as it is. Its `e_type` is `ET_REL`.
    let is_object = bytes.starts_with(b"\x7fELF") && bytes.get(16..18) == Some(&[1, 0]);
    if bytes.len() < SMALLEST_COMPRESSED || is_object {
        return bytes.into();
    }
    let frame = zstd::bulk::compress(bytes, LEVEL).ok();
    frame.filter(|frame| frame.len() < bytes.len()).map_or(bytes.into(), Cow::Owned)
}

/// `None` if `blob` is damaged.
fn output_in(blob: Vec<u8>, digest: Digest) -> Option<Vec<u8>> {
    let decompress = || {
        let (size, mut output) = (zstd_safe::get_frame_content_size(&blob).ok()??, Vec::new());
        output.try_reserve_exact(size.try_into().ok()?).ok()?;
        zstd_safe::decompress(&mut output, &blob).ok().map(|_| output)
    };
    let is_right = |output: &Vec<u8>| Digest::of(output) == digest;
    // An output may itself be a frame.
    decompress().filter(is_right).or_else(|| Some(blob).filter(is_right))
}

/// An output that is stored as it is may be large, and so passes through a buffer.
fn copy_output(mut blob: impl Read, digest: Digest, mut copy: File) -> Option<()> {
    let (mut hasher, mut buffer) = (blake3::Hasher::new(), [0; 64 << 10]);
    while let count @ 1.. = blob.read(&mut buffer).ok()? {
        if hasher.count() == 0 && buffer.starts_with(&MAGICNUMBER.to_le_bytes()) {
            let mut whole = buffer[..count].to_vec();
            blob.read_to_end(&mut whole).ok()?;
            return copy.write_all(&output_in(whole, digest)?).ok();
        }
        hasher.update(&buffer[..count]);
        copy.write_all(&buffer[..count]).ok()?;
    }
    (hasher.finalize() == digest.0).then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::CacheConfig;

    #[test]
    fn every_kind_of_output_comes_back_and_damage_is_noticed() {
        let root = tempfile::tempdir().unwrap();
        let store = Store::new(&CacheConfig::for_test(root.path(), root.path()));
        let (text, copy) = (b"text ".repeat(40_000), root.path().join("copy"));
        let elf = |kind: u8| [&b"\x7fELF"[..], &[0; 12], &[kind, 0], &text].concat();
        let (object, program, frame) = (elf(1), elf(2), compressed(&text).to_vec());
        for (kind, output, shrinks) in [
            ("ptxas", &text[..], true),
            ("ptxas", &program, true),
            ("ptxas", &object, false),
            ("ptxas", &frame, false),
            ("ptxas", b"", false),
            ("preamble", &text, false),
        ] {
            let task =
                Task { is_used_in_place: kind == "preamble", ..Task::new(kind, &copy, Vec::new()) };
            let digest = store.write_blob(output, &task).unwrap();
            let path = store.path(digest, RecordKind::Blob);
            let mut blob = fs::read(&path).unwrap();
            assert!(if shrinks { blob.len() < output.len() / 10 } else { blob == output });
            store.copy_blob(digest, &copy, 0o666).unwrap();
            assert!(fs::read(&copy).unwrap() == output);
            assert!(store.read_blob(digest).unwrap() == output);
            // In a frame, this changes the size that it states.
            blob.insert(blob.len().min(5), 0xff);
            fs::write(path, blob).unwrap();
            assert!(store.read_blob(digest).is_none());
            assert!(store.copy_blob(digest, &copy, 0o666).is_none());
        }
    }
}
