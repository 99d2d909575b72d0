//! Follows a source's leading includes downwards, and lists the points at which a preamble can end.
//!
//! Files rarely share their first line, but they share what it leads to.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use offcc_cache::Digest;
use offcc_cc1::Meaning;
use offcc_job::PreambleScope;

use super::leading::{self, Include, Leading};
use crate::pass::Pass;

const DEEPEST: usize = 6;
const MOST_PREFIXES: usize = 64;

/// A point just after a header has been read to its end.
#[derive(Clone, Debug, Default)]
pub(super) struct Prefix {
    /// Directives that set the same switches and read the same headers under the same names, from a
    /// file in `folder`.
    pub(super) text: Vec<u8>,
    /// For each of them, the includes that lead to it in the source, each as `PATH:LINE`. A switch
    /// has none.
    pub(super) chains: Vec<Vec<Vec<u8>>>,
    /// A relative path, if any of the directives needs one.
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
    /// The names that it defines.
    pub(super) fn switches(&self) -> impl Iterator<Item = &[u8]> {
        let switches = self.text.lines().filter_map(|line| line.strip_prefix(b"#define "));
        switches.filter_map(|switch| switch.fields_with(char::is_whitespace).next())
    }

    /// Directives that take the switches back, so that the source can define them itself.
    pub(super) fn undoing(&self) -> Vec<u8> {
        self.switches().flat_map(|name| [b"#undef ", name, b"\n"].concat()).collect()
    }

    /// The name of a made-up source that starts with the directives.
    pub(super) fn source_name(&self) -> Vec<u8> {
        [self.folder.as_deref().unwrap_or(b"."), b"/offcc-preamble.h"].concat()
    }
}

/// From the shortest, which has only the headers that flags include.
pub(super) fn prefixes(pass: &Pass, scope: PreambleScope) -> Vec<Prefix> {
    let folders = |meaning| -> Vec<_> {
        let folders = pass.options.values(meaning).map(OsStr::as_bytes);
        folders.map(|folder| folder.strip_suffix(b"/").unwrap_or(folder)).collect()
    };
    // Clang ignores an `-I` that names a system folder.
    let real = |folder: &[u8]| fs::canonicalize(OsStr::from_bytes(folder)).ok();
    let system: Vec<_> =
        pass.system_folders().filter_map(|folder| real(folder.as_bytes())).collect();
    let mut for_all = folders(Meaning::IncludeFolder);
    for_all.retain(|folder| real(folder).is_some_and(|folder| !system.contains(&folder)));
    let mut walk =
        Walk { scope, for_quotes: folders(Meaning::QuoteFolder), for_all, found: Vec::new() };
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
    for_quotes: Vec<&'a [u8]>,
    for_all: Vec<&'a [u8]>,
    found: Vec<Prefix>,
}

struct Header {
    path: PathBuf,
    digest: Digest,
    leading: Leading,
    may_have_guard: bool,
    /// Whether it matters in which of the search folders it was found.
    searches_on: bool,
}

impl Header {
    fn find(folder: &[u8], name: &[u8]) -> Option<Self> {
        let path = if name.starts_with(b"/") { name.into() } else { [folder, name].join(&b'/') };
        Self::read(OsStr::from_bytes(&path).into())
    }

    fn read(path: PathBuf) -> Option<Self> {
        let text = path.is_file().then(|| fs::read(&path).ok())??;
        let may_have_guard =
            ["once", "ifndef", "defined"].iter().any(|word| text.contains_str(word));
        Some(Self {
            path,
            digest: Digest::of(&text),
            leading: leading::scan(&text),
            may_have_guard,
            searches_on: text.contains_str("include_next"),
        })
    }

    /// The name by which `includer` could also reach it, so that both spellings share a preamble.
    fn name_beside(&self, includer: &Self) -> Option<&[u8]> {
        let rest = self.path.as_os_str().as_bytes().strip_prefix(includer.folder())?;
        rest.strip_prefix(b"/").filter(|_| !self.searches_on)
    }

    /// As Clang spells it.
    fn folder(&self) -> &[u8] {
        self.path.as_os_str().as_bytes().rsplit_once_str("/").map_or(b".", |(folder, _)| folder)
    }
}

impl Walk<'_> {
    /// `None` once no longer prefix can be had.
    fn descend(&mut self, file: &Header, mut prefix: Prefix, chain: &[Vec<u8>]) -> Option<()> {
        prefix.includers.push((file.path.clone(), file.digest));
        if file.leading.guard.as_ref().is_some_and(|guard| prefix.guards.contains(guard)) {
            return None;
        }
        prefix.guards.extend(file.leading.guard.clone());
        for include in &file.leading.includes {
            self.found.last_mut()?.next.get_or_insert_with(|| include.name.clone());
            for switch in &include.switches {
                prefix.text.extend([b"#define ", &switch[..], b"\n"].concat());
                prefix.chains.push(Vec::new());
            }
            let place = [file.path.as_os_str().as_bytes(), format!(":{}", include.line).as_bytes()]
                .concat();
            let chain = [chain, &[place]].concat();
            let beside =
                include.is_quoted.then(|| Header::find(file.folder(), &include.name)).flatten();
            let is_beside = beside.is_some();
            let header = beside.or_else(|| self.search(include));
            let neighbour = header.as_ref().and_then(|header| match is_beside {
                true => Some((header, &include.name[..])),
                false => Some((header, header.name_beside(file)?)),
            });
            let directive =
                directive(include, neighbour, prefix.folder.clone(), !self.for_quotes.is_empty());
            if let Some(header) = &header {
                let is_new = |list: &[(PathBuf, Digest)]| {
                    list.iter().all(|(_, digest)| *digest != header.digest)
                };
                if !is_new(&prefix.includers) {
                    return None;
                }
                if prefix.includers.len() < DEEPEST
                    && self.found.len() < MOST_PREFIXES
                    && is_new(&prefix.own_headers)
                {
                    self.descend(header, prefix.clone(), &chain);
                }
                if !header.may_have_guard || self.scope == PreambleScope::System {
                    return None;
                }
                prefix.own_headers.push((header.path.clone(), header.digest));
            }
            let (line, folder) = directive?;
            prefix.text.extend(line);
            prefix.chains.push(chain);
            prefix.folder = folder;
            self.found.push(prefix.clone());
        }
        Some(())
    }

    /// Looks only among the user's folders: anything else is Clang's to find.
    fn search(&self, include: &Include) -> Option<Header> {
        let for_quotes = self.for_quotes.iter().filter(|_| include.is_quoted);
        for_quotes.chain(&self.for_all).find_map(|folder| Header::find(folder, &include.name))
    }
}

/// The line that reads `include` from a file in `own_folder`, and that folder once it is settled.
/// `beside` is the header with its name from there, if it lies beside its includer.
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
