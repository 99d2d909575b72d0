//! Why the server gave no result.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Its text is one line that names no server and holds no secret.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The server is down, too slow, denies access or sends wrong data. Callers should stop using
    /// it for a while.
    Server,
    /// This request failed, but others may succeed. A command that exits with an error gives an
    /// `Outcome`, not this.
    Request,
    /// The caller cancelled the action, or a signal did whose handler did not end the process.
    Interrupted,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn server(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Server, message)
    }

    pub(crate) fn request(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Request, message)
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
