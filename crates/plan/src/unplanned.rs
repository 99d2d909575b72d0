//! The error for a command that offcc cannot plan.

use std::fmt;

/// Why a command is left to Clang's own driver.
#[derive(Debug, PartialEq, Eq)]
pub struct Unplanned(pub String);

impl fmt::Display for Unplanned {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Unplanned {}
