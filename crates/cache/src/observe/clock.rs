//! Finds out whether a tool asks for the local time.
//!
//! Reading the clock needs no system call, but the C library opens the time zone file on first use.
//! That reveals any expansion of `__DATE__`, `__TIME__` or `__TIMESTAMP__`.
//!
//! With `TZ` set, the library may open any file or none. So the tool gets a `TZ` that names a
//! sentinel file. A tool that opens it is killed, and runs again in the user's zone.

use std::env;
use std::ffi::OsString;

use crate::Task;

/// What is opened where `TZ` is not set.
const DEFAULT_ZONE: &str = "/etc/localtime";
/// A path that cannot exist. It is absolute so that `TZDIR` has no effect.
pub(super) const SENTINEL: &str = "/dev/null/offcc-time-zone";

/// The user's `TZ`, if the tool of `task` needs the sentinel in its place.
pub(super) fn zone_to_replace(task: &Task) -> Option<OsString> {
    env::var_os("TZ").filter(|_| task.rules.uses_clock)
}

pub(super) fn is_zone_file(path: &[u8]) -> bool {
    [DEFAULT_ZONE, SENTINEL].iter().any(|file| path == file.as_bytes())
}
