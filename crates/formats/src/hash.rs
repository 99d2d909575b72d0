//! LLVM's 64-bit MD5.

use md5::{Digest, Md5};

/// The hash in Clang's compilation unit IDs and in symbols such as `__hip_fatbin_<hash>`: the first
/// 8 bytes of the MD5 as a little-endian number, in lower-case hex with no leading zeros.
///
/// ```
/// assert_eq!(offcc_formats::h64("abc"), "b04fd23c98500190");
/// ```
pub fn h64(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", md5_low(bytes.as_ref()))
}

pub(crate) fn md5_low(bytes: &[u8]) -> u64 {
    u128::from_le_bytes(Md5::digest(bytes).into()) as u64
}
