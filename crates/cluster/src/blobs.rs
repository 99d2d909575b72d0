//! Files as the server names them, by a hash other than the cache's.

use std::fs;
use std::path::Path;

use offcc_cache::{Cache, Digest};
use offcc_remote::Blob;

/// Above this size, finding a remembered hash is quicker than reading the file.
const WORTH_REMEMBERING: u64 = 64 << 10;

/// The file at `path`, if it has the contents that the cache knows as `expected`.
pub fn blob_of(cache: &Cache, path: &Path, expected: Digest) -> Option<Blob> {
    let is_large = fs::metadata(path).ok()?.len() > WORTH_REMEMBERING;
    let memo = is_large.then(|| Digest::of_value(&("sha256", expected)));
    // The client holds such a file to its hash if it comes to send it.
    if let Some((sha256, size)) = memo.and_then(|name| cache.recall(name)) {
        return Some(Blob::file(path, offcc_remote::Digest { sha256, size }));
    }
    let bytes = fs::read(path).ok().filter(|bytes| Digest::of(bytes) == expected)?;
    let Some(memo) = memo else { return Some(Blob::bytes(bytes)) };
    let digest = offcc_remote::Digest::of(&bytes);
    cache.remember(memo, &(digest.sha256, digest.size));
    Some(Blob::file(path, digest))
}
