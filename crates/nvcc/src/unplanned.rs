//! The error for a command that is left to nvcc.

use std::fmt;

/// Why nvcc must run the whole command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unplanned {
    /// A noun phrase without details, by which the statistics count.
    what: &'static str,
    detail: Option<String>,
}

impl Unplanned {
    pub fn new(what: &'static str) -> Self {
        Self { what, detail: None }
    }

    pub(crate) fn naming(what: &'static str, detail: impl AsRef<[u8]>) -> Self {
        const LONGEST: usize = 100;
        let detail = String::from_utf8_lossy(detail.as_ref()).chars().take(LONGEST).collect();
        Self { what, detail: Some(detail) }
    }
}

impl fmt::Display for Unplanned {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.what)?;
        self.detail.iter().try_for_each(|detail| write!(out, ": '{detail}'"))
    }
}

impl std::error::Error for Unplanned {}
