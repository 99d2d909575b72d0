//! The compilation unit ID, which makes a unit's generated symbols unique in a link.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use offcc_formats::h64;
use offcc_options::Invocation;

use super::PlanningContext;

/// A folder, and the text that stands for it in the hash.
type Replacement<'a> = (&'a Path, &'a OsStr);

/// What may stand before and after a path in a flag.
const SEPARATORS: &[u8] = b" =,:\"'";
/// A path may follow these directly, in the value of a flag such as `-Wp,`.
const PATH_FLAGS: [&str; 6] = ["-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros"];

/// Clang's own ID hashes the whole command line, `-###` included, and collides for equal commands
/// in different folders. Ours hashes what tells two objects of one program apart: the source, the
/// output and the flags that may change what the source means.
pub(super) fn of(
    invocation: &Invocation,
    source: usize,
    given: &OsStr,
    context: &PlanningContext,
) -> OsString {
    if !invocation.derives_cuid() {
        return given.to_owned();
    }
    let bases = context.base_spellings.iter().map(|it| (it.as_path(), OsStr::new("<base>")));
    let maps = context.prefix_maps.iter().map(|(old, new)| (old.as_path(), new.as_os_str()));
    let all = Vec::from_iter(bases.chain(maps));

    let input = &invocation.inputs[source];
    let output = invocation.output.as_deref().unwrap_or(Path::new(""));
    let mut parts = vec![
        replace(absolute(Path::new(&input.name), context).as_os_str(), &all),
        input.file_type.name().into(),
        replace(absolute(output, context).as_os_str(), &all),
    ];
    parts.extend(invocation.cuid_flags().iter().map(|flag| replace(flag, &all)));
    h64(parts.join(&0)).into()
}

fn absolute(path: &Path, context: &PlanningContext) -> PathBuf {
    let mut absolute = PathBuf::new();
    for component in context.working_dir.join(path).components() {
        match component {
            Component::ParentDir => drop(absolute.pop()),
            component => absolute.push(component),
        }
    }
    absolute
}

/// Replaces the start of each path in `text`. The longest folder wins, and the last among equals.
fn replace(text: &OsStr, replacements: &[Replacement]) -> Vec<u8> {
    let (mut replaced, mut rest) = (Vec::new(), text.as_bytes());
    while !rest.is_empty() {
        let flag = PATH_FLAGS.iter().find(|flag| rest.starts_with(flag.as_bytes()));
        let (flag, path) = rest.split_at(flag.map_or(0, |flag| flag.len()));
        let matches = replacements.iter().filter_map(|(folder, new)| {
            let after = path.strip_prefix(folder.as_os_str().as_bytes())?;
            let ends_name = after.first().is_none_or(|it| *it == b'/' || SEPARATORS.contains(it));
            ends_name.then_some((new.as_bytes(), after))
        });
        let (new, after) =
            matches.rev().min_by_key(|(_, after)| after.len()).unwrap_or((b"", path));
        let separator = after.iter().position(|byte| SEPARATORS.contains(byte));
        let (kept, later) = after.split_at(separator.map_or(after.len(), |at| at + 1));
        replaced.extend([flag, new, kept].concat());
        rest = later;
    }
    replaced
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_folders_at_the_start_of_a_path_are_replaced() {
        let replacements = [("/src", "A"), ("/src/my build", "B")];
        let replacements = replacements.map(|(old, new)| (Path::new(old), OsStr::new(new)));
        let text = "-Wp, -I/src/src,-I../src,-I/src2,-DX=\"/src/my build/x\"";
        let replaced = String::from_utf8(replace(text.as_ref(), &replacements)).unwrap();
        assert_eq!(replaced, "-Wp, -IA/src,-I../src,-I/src2,-DX=\"B/x\"");
    }
}
