//! What a reader says about input that it cannot accept.

use std::{fmt, io};

/// The result of reading.
pub type Result<T> = std::result::Result<T, Error>;

/// Damaged or unsupported input, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    offset: u64,
    message: String,
}

impl Error {
    pub(crate) fn new(offset: u64, message: impl fmt::Display) -> Self {
        Self { offset, message: message.to_string() }
    }

    /// The offset in the file. For a fault in decoded data, that of the encoded data.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Turns an error in decoded bytes into one about the encoded data at `offset`.
    pub fn in_data_decoded_from(self, offset: u64) -> Self {
        Self::new(offset, format_args!("once decoded, {self}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "offset {:#x}: {}", self.offset, self.message)
    }
}

impl std::error::Error for Error {}

/// For writers that also read.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}

/// Text that is not a target ID or a bundle entry ID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidId(pub(crate) String);

impl fmt::Display for InvalidId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for InvalidId {}
