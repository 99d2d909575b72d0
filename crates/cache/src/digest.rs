//! Hashes of contents.

use std::fs::File;
use std::{fmt, io};

use borsh::{BorshDeserialize, BorshSerialize};

/// A BLAKE3 hash. It prints in hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(blake3::hash(bytes.as_ref()).into())
    }

    pub fn of_value(value: &impl BorshSerialize) -> Self {
        Self::of(borsh::to_vec(value).expect("writing to memory succeeds"))
    }

    pub(crate) fn of_file(file: &File) -> io::Result<Self> {
        Ok(Self(blake3::Hasher::new().update_reader(file)?.finalize().into()))
    }

    /// Hashes each part with its length, so `["ab", "c"]` and `["a", "bc"]` differ.
    pub fn of_parts(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut joined = Vec::new();
        for part in parts {
            joined.extend((part.as_ref().len() as u64).to_le_bytes());
            joined.extend(part.as_ref());
        }
        Self::of(joined)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        blake3::Hash::from_bytes(self.0).fmt(formatter)
    }
}
