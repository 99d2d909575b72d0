//! Follows a source's leading includes downwards, and lists the points at which a preamble can end.
//!
//! Sources rarely start with the same include, but their first headers often do.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use offcc_cache::Digest;
use offcc_cc1::Meaning;
use offcc_job::PreambleScope;

use super::leading::{self, Include, Leading};
use super::words;
use crate::pass::Pass;

const MAX_DEPTH: usize = 6;
const MAX_PREFIXES: usize = 64;

/// A point just after a header has been read to its end.
#[derive(Clone, Debug, Default)]
pub(super) struct Prefix {
    /// The directives that bring a file in `folder` to this point, with each header spelled as the
    /// source reaches it.
    pub(super) text: Vec<u8>,
    /// How many conditionals `text` leaves open.
    open_conditionals: usize,
    /// For each line of `text`, its include stack in the real source, as `PATH:LINE` entries. That
    /// of any line but an `#include` is empty.
    pub(super) include_stacks: Vec<Vec<Vec<u8>>>,
    /// The folder to compile `text` in, if any of its includes is relative.
    pub(super) folder: Option<Vec<u8>>,
    /// The source, and the headers that are still open at this point.
    pub(super) includers: Vec<(PathBuf, Digest)>,
    /// Their include guards.
    pub(super) guards: Vec<Vec<u8>>,
    /// The headers that `text` names, where they are the user's.
    pub(super) own_headers: Vec<(PathBuf, Digest)>,
    /// The name in the next leading include.
    pub(super) next: Option<Vec<u8>>,
}

impl Prefix {
    /// `text`, with its conditionals closed.
    pub(super) fn closed_text(&self) -> Vec<u8> {
        [self.text.clone(), b"#endif\n".repeat(self.open_conditionals)].concat()
    }

    /// The `PATH:LINE` of its last include in the real source.
    pub(super) fn last_include(&self) -> Option<&[u8]> {
        self.include_stacks.last()?.last().map(Vec::as_slice)
    }

    /// Its lines other than includes, as a prefix of their own.
    pub(super) fn without_includes(&self) -> Self {
        let lines = self.text.lines_with_terminator().filter(|it| !it.starts_with(b"#include"));
        Self { text: lines.flatten().copied().collect(), ..Self::default() }
    }

    /// The leading macros: those that `text` defines before or between its includes.
    pub(super) fn leading_macros(&self) -> impl Iterator<Item = &[u8]> {
        let definitions = self.text.lines().filter_map(|line| line.strip_prefix(b"#define "));
        definitions.filter_map(|it| words::of(it).next())
    }

    /// An `#undef` for each leading macro, so that the source can define it again.
    pub(super) fn undef_lines(&self) -> Vec<u8> {
        self.leading_macros().flat_map(|name| [b"#undef ", name, b"\n"].concat()).collect()
    }

    /// The path of the synthetic source that starts with `text`.
    pub(super) fn source_name(&self) -> Vec<u8> {
        [self.folder.as_deref().unwrap_or(b"."), b"/offcc-preamble.h"].concat()
    }
}

/// The prefixes of the pass's source, shortest first. The first has only the headers of `-include`.
pub(super) fn prefixes(pass: &Pass, scope: PreambleScope) -> Vec<Prefix> {
    let folders = |meaning| -> Vec<_> {
        let folders = pass.options.values(meaning).map(OsStr::as_bytes);
        folders.map(|folder| folder.strip_suffix(b"/").unwrap_or(folder)).collect()
    };
    // Clang ignores an `-I` that names a system folder.
    let real = |folder: &[u8]| fs::canonicalize(OsStr::from_bytes(folder)).ok();
    let system: Vec<_> =
        pass.system_folders().filter_map(|folder| real(folder.as_bytes())).collect();
    let mut include_folders = folders(Meaning::IncludeFolder);
    include_folders.retain(|folder| real(folder).is_some_and(|folder| !system.contains(&folder)));
    let mut walk = Walk {
        scope,
        quote_folders: folders(Meaning::QuoteFolder),
        include_folders,
        found: Vec::new(),
    };
    if let Some(source) = Header::read(pass.source.into()) {
        walk.found.push(Prefix {
            includers: vec![(source.path.clone(), source.digest)],
            ..Prefix::default()
        });
        walk.descend(&source, Prefix::default(), &[]);
    }
    walk.found
}

struct Walk<'a> {
    scope: PreambleScope,
    quote_folders: Vec<&'a [u8]>,
    include_folders: Vec<&'a [u8]>,
    found: Vec<Prefix>,
}

struct Header {
    path: PathBuf,
    digest: Digest,
    leading: Leading,
    may_have_guard: bool,
    /// `#include_next` depends on the search folder in which the header was found.
    has_include_next: bool,
}

impl Header {
    fn find(folder: &[u8], name: &[u8]) -> Option<Self> {
        let path = if name.starts_with(b"/") { name.into() } else { [folder, name].join(&b'/') };
        Self::read(OsStr::from_bytes(&path).into())
    }

    fn read(path: PathBuf) -> Option<Self> {
        if !path.is_file() {
            return None;
        }
        let text = fs::read(&path).ok()?;
        let may_have_guard =
            ["once", "ifndef", "defined"].iter().any(|word| text.contains_str(word));
        Some(Self {
            path,
            digest: Digest::of(&text),
            leading: leading::scan(&text),
            may_have_guard,
            has_include_next: text.contains_str("include_next"),
        })
    }

    /// The header's path relative to the folder of `includer`, so that `"a.h"` and a search through
    /// `-I` share a preamble.
    fn name_beside(&self, includer: &Self) -> Option<&[u8]> {
        let rest = self.path.as_os_str().as_bytes().strip_prefix(includer.folder())?;
        rest.strip_prefix(b"/").filter(|_| !self.has_include_next)
    }

    /// The header's folder, as Clang spells it.
    fn folder(&self) -> &[u8] {
        self.path.as_os_str().as_bytes().rsplit_once_str("/").map_or(b".", |(folder, _)| folder)
    }
}

impl Walk<'_> {
    /// Records a prefix after each leading include of `file`, and inside those headers. Returns
    /// `None` if it had to stop early.
    fn descend(
        &mut self,
        file: &Header,
        mut prefix: Prefix,
        include_stack: &[Vec<u8>],
    ) -> Option<()> {
        prefix.includers.push((file.path.clone(), file.digest));
        if file.leading.guard.as_ref().is_some_and(|guard| prefix.guards.contains(guard)) {
            return None;
        }
        prefix.guards.extend(file.leading.guard.clone());
        for (number, include) in file.leading.includes.iter().enumerate() {
            self.found.last_mut()?.next.get_or_insert_with(|| include.name.clone());
            for directive in &include.directives_before {
                prefix.text.extend([&directive[..], b"\n"].concat());
                prefix.include_stacks.push(Vec::new());
            }
            prefix.open_conditionals = include.open_conditionals;
            // A pass need not read such a header, so it cannot confirm our search for it.
            let is_conditional = include.open_conditionals > 0;
            let place = [file.path.as_os_str().as_bytes(), format!(":{}", include.line).as_bytes()]
                .concat();
            let include_stack = [include_stack, &[place]].concat();
            let beside =
                include.is_quoted.then(|| Header::find(file.folder(), &include.name)).flatten();
            let is_beside = beside.is_some();
            let header = beside.or_else(|| self.search(include));
            let neighbour = header.as_ref().and_then(|header| match is_beside {
                true => Some((header, &include.name[..])),
                false => Some((header, header.name_beside(file).filter(|_| !is_conditional)?)),
            });
            let directive = directive(
                include,
                neighbour,
                prefix.folder.clone(),
                !self.quote_folders.is_empty(),
            );
            if let Some(header) = &header {
                let is_new = |list: &[(PathBuf, Digest)]| {
                    list.iter().all(|(_, digest)| *digest != header.digest)
                };
                if !is_new(&prefix.includers) {
                    return None;
                }
                if !is_conditional
                    && prefix.includers.len() < MAX_DEPTH
                    && self.found.len() < MAX_PREFIXES
                    && is_new(&prefix.own_headers)
                {
                    self.descend(header, prefix.clone(), &include_stack);
                }
                if !header.may_have_guard || self.scope == PreambleScope::System {
                    return None;
                }
                if !is_conditional {
                    prefix.own_headers.push((header.path.clone(), header.digest));
                }
            }
            let (line, folder) = directive?;
            prefix.text.extend(line);
            prefix.include_stacks.push(include_stack);
            prefix.folder = folder;
            // A prefix after each of thousands of includes would take quadratic time and space.
            let is_last = number + 1 == file.leading.includes.len();
            if self.found.len() < MAX_PREFIXES || is_last || number.is_power_of_two() {
                self.found.push(prefix.clone());
            }
        }
        Some(())
    }

    /// Searches only `-iquote` and `-I` folders. System headers are left for Clang to find.
    fn search(&self, include: &Include) -> Option<Header> {
        let quote_folders = self.quote_folders.iter().filter(|_| include.is_quoted);
        quote_folders
            .chain(&self.include_folders)
            .find_map(|folder| Header::find(folder, &include.name))
    }
}

/// The `#include` line that reaches the same header from the synthetic source, and the folder that
/// this source must then be in. `own_folder` is that folder if an earlier line has fixed it.
/// `beside` is the header and its relative name, if it lies in its includer's folder.
fn directive(
    include: &Include,
    beside: Option<(&Header, &[u8])>,
    mut own_folder: Option<Vec<u8>>,
    has_quote_folders: bool,
) -> Option<(Vec<u8>, Option<Vec<u8>>)> {
    let quoted =
        |name: &[u8]| leading::is_plain(name).then(|| [b"#include \"", name, b"\"\n"].concat());
    let line = match beside.map(|(header, name)| (header.path.as_os_str().as_bytes(), name)) {
        Some((path, _)) if path.starts_with(b"/") => quoted(path)?,
        Some((path, name)) => {
            let folder = path.strip_suffix(name)?.strip_suffix(b"/")?;
            let folder = own_folder.get_or_insert_with(|| folder.into());
            quoted(path.strip_prefix(&folder[..])?.strip_prefix(b"/")?)?
        }
        None if include.is_quoted && has_quote_folders => {
            let folder = own_folder.get_or_insert_with(|| b".".into());
            let rival = Path::new(OsStr::from_bytes(folder)).join(OsStr::from_bytes(&include.name));
            quoted(&include.name).filter(|_| !rival.exists())?
        }
        None => [b"#include <", &include.name[..], b">\n"].concat(),
    };
    Some((line, own_folder))
}
