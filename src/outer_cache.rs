//! Keeps a ccache or sccache in front of offcc from replaying a stale result.
//!
//! Such a cache keys a result on one run of `-E`, which misses the headers of the other passes, and
//! on offcc's file in place of the compiler's. It looks results up before it starts offcc, so the
//! only remedy is that it stores none that it could find again.

use std::ffi::OsString;
use std::io::{self, Write};
use std::iter::successors;
use std::os::unix::process::parent_id;
use std::time::SystemTime;
use std::{fs, process};

use anyhow::{Context, Result, bail};

use crate::launcher::Kind;

const MOST_WRAPPERS: usize = 8;

/// Returns whether the command came from such a cache and has had its answer. `names_compiler` says
/// that `args` came after a compiler's absolute path: ccache then has that compiler in its key,
/// because it caches such a command only if it made it itself, for its `prefix_command`.
pub(crate) fn intercept(
    args: &[OsString],
    names_compiler: bool,
    offloads: impl Fn() -> bool,
) -> Result<bool> {
    // A wrapper that the cache took for the compiler passes its `-E` on. Its plain commands are the
    // cache's business, as with any wrapper.
    let ancestors = successors(Some(format!("/proc/{}", parent_id())), |it| parent_of(it));
    let mut callers =
        ancestors.take(if has(args, "-E") { 1 + MOST_WRAPPERS } else { 1 }).enumerate();
    let Some((wrappers, kind, parent)) =
        callers.find_map(|(at, it)| Some((at, cache_in(&it)?, it)))
    else {
        return Ok(false);
    };
    match kind {
        Kind::Ccache if wrappers == 0 && !names_compiler || offloads() => make_ccache_give_up(args),
        Kind::Sccache if has(args, "-E") && offloads() => {
            // The client runs the user's own `-E`, and has that flag on its command line.
            let command = fs::read(format!("{parent}/cmdline")).unwrap_or_default();
            let is_server = !command.split(|&byte| byte == 0).any(|word| word == b"-E");
            if is_server {
                make_sccache_miss()?;
            }
            Ok(is_server)
        }
        _ => Ok(false),
    }
}

/// The name may go on, as with ` (deleted)` for a server whose file has been upgraded.
fn cache_in(process: &str) -> Option<Kind> {
    Kind::and_rest_of(&fs::read_link(format!("{process}/exe")).ok()?).map(|(kind, _)| kind)
}

fn parent_of(process: &str) -> Option<String> {
    let status = fs::read_to_string(format!("{process}/status")).ok()?;
    let id = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
    Some(format!("/proc/{}", id.trim()))
}

/// When ccache gives up, it replaces itself with the original command, and so is not our parent.
fn make_ccache_give_up(args: &[OsString]) -> Result<bool> {
    if has(args, "-E") {
        bail!("ccache must not cache this command");
    }
    // In depend mode it compiles without preprocessing, and gives up only if that writes no object.
    let compiles = ["-c", "-dc", "-S"].iter().any(|flag| has(args, flag))
        && !["-fsyntax-only", "--analyze"].iter().any(|flag| has(args, flag));
    let output = args.windows(2).rfind(|pair| compiles && pair[0] == "-o").map(|pair| &pair[1]);
    if let Some(old) = output.filter(|it| fs::metadata(it).is_ok_and(|file| file.is_file())) {
        fs::remove_file(old).with_context(|| format!("cannot remove '{}'", old.display()))?;
    }
    Ok(output.is_some())
}

/// sccache never gives up, so it gets a text that it will not see again. The text names no header,
/// which keeps its direct mode off too. It then compiles the source, not this text.
fn make_sccache_miss() -> Result<()> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    Ok(writeln!(io::stdout(), "#error put offcc in front of sccache ({now} {})", process::id())?)
}

fn has(args: &[OsString], flag: &str) -> bool {
    args.iter().any(|arg| arg == flag)
}
