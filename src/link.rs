//! The binary's side of the device link.

use std::ffi::OsString;

use anyhow::Result;
use offcc_options::Invocation;

/// For a link whose objects hold device code that is still to be linked, the flags that bring in
/// its runtime libraries. `None` if there is no such code.
pub(crate) fn runtime_flags(_invocation: &Invocation) -> Result<Option<Vec<OsString>>> {
    Ok(None)
}
