//! Files as the server names them, by a hash other than the cache's.

use std::fs;
use std::path::Path;

use offcc_cache::{Cache, Digest};
use offcc_remote::Blob;

/// Above this size, finding a remembered hash is quicker than reading the file.
const WORTH_REMEMBERING: u64 = 64 << 10;

/// The file at `path`, if it has the contents that the cache knows as `expected`.
pub fn blob_of(cache: &mut Cache, path: &Path, expected: Digest) -> Option<Blob> {
    if fs::metadata(path).ok()?.len() <= WORTH_REMEMBERING {
        return fs::read(path).ok().filter(|bytes| Digest::of(bytes) == expected).map(Blob::bytes);
    }
    let memo = Digest::of_value(&("sha256", expected));
    let (sha256, size) = cache.recall(memo).or_else(|| {
        cache.digest_of(path).filter(|before| *before == expected)?;
        let offcc_remote::Digest { sha256, size } = offcc_remote::Digest::of_file(path).ok()?;
        cache.fresh_digest_of(path).filter(|after| *after == expected)?;
        cache.remember(memo, &(sha256, size));
        Some((sha256, size))
    })?;
    // The client holds the file to this hash if it comes to send it.
    Some(Blob::file(path, offcc_remote::Digest { sha256, size }))
}
