//! The compilation unit ID, which makes a unit's generated symbols unique in a link.

use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

use offcc_formats::h64;
use offcc_options::Invocation;

use super::Site;

/// Clang's own ID hashes the whole command line, `-###` included, and collides for equal commands
/// in different folders. Ours hashes what tells two objects of one program apart: the source, the
/// output and the macros.
pub(super) fn of(invocation: &Invocation, source: usize, given: &OsStr, site: &Site) -> OsString {
    if !invocation.derives_cuid() {
        return given.to_owned();
    }
    let source = stable_path(Path::new(&invocation.inputs[source].name), site);
    let output = stable_path(invocation.output.as_deref().unwrap_or(Path::new("")), site);
    let parts =
        [source.as_os_str(), output.as_os_str()].into_iter().chain(invocation.macros().flatten());
    h64(parts.map(OsStr::as_encoded_bytes).collect::<Vec<_>>().join(&0)).into()
}

fn stable_path(path: &Path, site: &Site) -> PathBuf {
    let mut absolute = PathBuf::new();
    for component in site.working_dir.join(path).components() {
        match component {
            Component::ParentDir => drop(absolute.pop()),
            component => absolute.push(component),
        }
    }
    let relative = site.base_dir.as_ref().and_then(|base| absolute.strip_prefix(base).ok());
    relative.unwrap_or(&absolute).to_owned()
}
