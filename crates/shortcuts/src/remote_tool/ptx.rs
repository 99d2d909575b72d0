//! `ptxas` records the date and size of each source that a `.file` directive names. It asks the file
//! system unless the directive gives them, so for a worker we write them in.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bstr::ByteSlice;
use offcc_cache::{Cache, Observations, Task};
use offcc_job::PTXAS_RELOCATABLE_FLAGS;
use offcc_worker::ResolvedJob;

/// The text to send, and what that depends on. `None` if no text gives the same bytes there.
pub(super) fn with_dates(
    cache: &Cache,
    job: &ResolvedJob,
    task: &Task,
    ptx: &[u8],
) -> Option<(Vec<u8>, Observations)> {
    let mut sources = Vec::new();
    for start in ptx.find_iter(".file") {
        let line = ptx[start..].lines().next()?;
        let is_directive = line.get(".file".len()).is_some_and(u8::is_ascii_whitespace);
        if is_directive {
            let (path, length) = source_in(line)?;
            sources.push((path, start + length));
        }
    }
    // In relocatable code a hash of the text names a section, so the text must stay as it is.
    if !sources.is_empty()
        && job.args.iter().any(|arg| PTXAS_RELOCATABLE_FLAGS.iter().any(|flag| arg == flag))
    {
        return None;
    }
    let observations = cache.observe_probes(task, sources.iter().map(|(path, _)| *path));
    let (mut text, mut copied) = (Vec::new(), 0);
    for (path, end) in sources {
        if let Ok(file) = fs::metadata(path) {
            text.extend(ptx.get(copied..end)?);
            text.extend(format!(", {}, {}", file.mtime(), file.len()).bytes());
            copied = end;
        }
    }
    text.extend(&ptx[copied..]);
    Some((text, observations))
}

/// The path in `.file NUMBER "PATH"`, and where its closing quote ends.
fn source_in(line: &[u8]) -> Option<(&Path, usize)> {
    let line = line.trim_ascii_end();
    let (_, path) = line.strip_suffix(b"\"")?.split_once_str("\"")?;
    path.find_byteset(b"\"\\").is_none().then_some((path.to_path().ok()?, line.len()))
}
