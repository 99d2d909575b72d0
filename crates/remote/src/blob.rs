//! Contents, and the digests that name them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::{fmt, str};

use prost::bytes::Bytes;
use ring::digest::{Context, SHA256};

use crate::{Error, Result, proto};

/// Prints as `HASH/SIZE`, and parses from that.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest {
    pub sha256: [u8; 32],
    pub size: u64,
}

impl Digest {
    pub fn of(contents: &[u8]) -> Self {
        Self::of_stream(contents).expect("a slice can be read")
    }

    pub fn of_file(path: &Path) -> io::Result<Self> {
        Self::of_stream(BufReader::with_capacity(1 << 16, File::open(path)?))
    }

    fn of_stream(mut stream: impl BufRead) -> io::Result<Self> {
        let (mut hasher, mut size) = (Context::new(&SHA256), 0);
        while let chunk @ [_, ..] = stream.fill_buf()? {
            let length = chunk.len();
            hasher.update(chunk);
            size += length as u64;
            stream.consume(length);
        }
        Ok(Self { sha256: hasher.finish().as_ref().try_into().expect("32 bytes"), size })
    }

    fn from_parts(hash: &str, size: u64) -> Option<Self> {
        let digits: &[u8; 64] = hash.as_bytes().try_into().ok()?;
        let mut sha256 = [0; 32];
        for (index, &digit) in digits.iter().enumerate() {
            sha256[index / 2] = sha256[index / 2] << 4 | char::from(digit).to_digit(16)? as u8;
        }
        Some(Self { sha256, size })
    }

    fn hash(&self) -> String {
        let digit = |value: u8| char::from(b"0123456789abcdef"[usize::from(value)]);
        self.sha256.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
    }

    pub(crate) fn to_proto(self) -> proto::Digest {
        proto::Digest { hash: self.hash(), size_bytes: self.size as i64 }
    }

    pub(crate) fn from_proto(digest: Option<&proto::Digest>) -> Result<Self> {
        digest
            .and_then(|digest| Self::from_parts(&digest.hash, digest.size_bytes.try_into().ok()?))
            .ok_or_else(|| Error::server("a reply holds a malformed digest"))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.hash(), self.size)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl str::FromStr for Digest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.split_once('/')
            .and_then(|(hash, size)| Self::from_parts(hash, size.parse().ok()?))
            .ok_or_else(|| Error::request(format!("'{text}' is not a digest")))
    }
}

/// Contents to send, if the server lacks them. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Blob {
    digest: Digest,
    source: Source,
}

#[derive(Clone, Debug)]
enum Source {
    Memory(Bytes),
    File(PathBuf),
}

impl Blob {
    pub fn bytes(contents: impl Into<Vec<u8>>) -> Self {
        let contents = contents.into();
        Self { digest: Digest::of(&contents), source: Source::Memory(contents.into()) }
    }

    /// A file that is read only if the server lacks it. If it does not match `digest` then, the
    /// request fails.
    pub fn file(path: impl Into<PathBuf>, digest: Digest) -> Self {
        Self { digest, source: Source::File(path.into()) }
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub(crate) fn message(message: &impl prost::Message) -> Self {
        Self::bytes(message.encode_to_vec())
    }

    pub(crate) fn open(&self) -> Result<Reader> {
        let stream: Box<dyn Read + Send> = match &self.source {
            Source::Memory(contents) => Box::new(Cursor::new(contents.clone())),
            Source::File(path) => Box::new(File::open(path).map_err(|it| self.unreadable(it))?),
        };
        Ok(Reader { blob: self.clone(), stream, hasher: Context::new(&SHA256), offset: 0 })
    }

    fn unreadable(&self, cause: impl fmt::Display) -> Error {
        match &self.source {
            Source::Memory(_) => Error::request(cause.to_string()),
            Source::File(path) => {
                Error::request(format!("unable to send '{}': {cause}", path.display()))
            }
        }
    }
}

/// Reads a blob in chunks. If the contents do not match the digest, reading the last chunk fails,
/// so the upload never completes: not every server checks what it stores.
pub(crate) struct Reader {
    blob: Blob,
    stream: Box<dyn Read + Send>,
    hasher: Context,
    offset: u64,
}

impl Reader {
    pub(crate) fn offset(&self) -> u64 {
        self.offset
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.offset == self.blob.digest.size
    }

    pub(crate) fn read(&mut self, limit: u64) -> Result<Bytes> {
        let wanted = limit.min(self.blob.digest.size - self.offset);
        let mut chunk = Vec::with_capacity(wanted as usize);
        let read = self.stream.by_ref().take(wanted).read_to_end(&mut chunk);
        let length = read.map_err(|error| self.blob.unreadable(error))? as u64;
        self.hasher.update(&chunk);
        self.offset += wanted;
        let has_wrong_digest =
            self.is_finished() && self.hasher.clone().finish().as_ref() != self.blob.digest.sha256;
        if length != wanted || has_wrong_digest {
            return Err(self.blob.unreadable("it has changed"));
        }
        Ok(chunk.into())
    }
}
