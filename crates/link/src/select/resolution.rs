//! Symbol resolution as the host linkers do it, in time close to linear in the number of symbols.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use crate::scan::{Step, Symbol};

/// A host link, reduced to its symbols.
pub(super) struct Link<'a> {
    pub(crate) steps: &'a [Step],
    /// By object.
    pub(crate) symbols: &'a [Vec<Symbol<'a>>],
    /// What `--wrap` makes of an undefined symbol.
    pub(crate) renamed: HashMap<&'a [u8], &'a [u8]>,
    /// GNU ld does not go back to an archive once it has passed it and its group. lld and mold do.
    pub(crate) searches_archives_once: bool,
}

impl<'a> Link<'a> {
    /// For each object, whether it is linked when `roots` are undefined from the start.
    pub(super) fn run(&'a self, roots: &[&'a [u8]]) -> Vec<bool> {
        let mut state = State {
            link: self,
            linked: vec![false; self.symbols.len()],
            is_defined: roots.iter().map(|&root| (root, false)).collect(),
            open_members: Vec::new(),
            archives: Vec::new(),
            definitions: HashMap::new(),
            wanted: BTreeSet::new(),
        };
        let mut open_groups = 0usize;
        for step in self.steps {
            match step {
                Step::Load(object) => state.load(*object),
                Step::Search(members) => state.open(members.clone()),
                Step::StartGroup => open_groups += 1,
                Step::EndGroup => open_groups = open_groups.saturating_sub(1),
            }
            if !self.searches_archives_once {
                state.extract(0..state.open_members.len());
            } else if open_groups == 0 {
                state.close_archives();
            }
        }
        // GNU ld ends a group that is left open.
        state.close_archives();
        state.linked
    }
}

struct State<'a> {
    link: &'a Link<'a>,
    linked: Vec<bool>,
    /// Every symbol that is defined or needed so far.
    is_defined: HashMap<&'a [u8], bool>,
    /// The members of the archives that are still being searched. A "place" is an index into this.
    open_members: Vec<usize>,
    /// The places of each such archive's members.
    archives: Vec<Range<usize>>,
    /// For each symbol, the places of the members that define it.
    definitions: HashMap<&'a [u8], Vec<usize>>,
    /// The members to extract: a place, and a symbol defined there that has been needed.
    wanted: BTreeSet<(usize, &'a [u8])>,
}

impl<'a> State<'a> {
    fn load(&mut self, object: usize) {
        self.linked[object] = true;
        let symbols = &self.link.symbols[object];
        let defined = symbols.iter().filter(|symbol| symbol.is_exported());
        self.is_defined.extend(defined.map(|symbol| (symbol.name, true)));
        for symbol in symbols.iter().filter(|symbol| symbol.is_needed()) {
            let name = self.link.renamed.get(symbol.name).copied().unwrap_or(symbol.name);
            if !self.is_defined.contains_key(name) {
                self.is_defined.insert(name, false);
                let places = self.definitions.get(name).into_iter().flatten();
                self.wanted.extend(places.map(|&place| (place, name)));
            }
        }
    }

    fn open(&mut self, members: Range<usize>) {
        let start = self.open_members.len();
        self.open_members.extend(members.filter(|&member| !self.linked[member]));
        for (place, &member) in self.open_members.iter().enumerate().skip(start) {
            for symbol in self.link.symbols[member].iter().filter(|symbol| symbol.is_exported()) {
                let places = self.definitions.entry(symbol.name).or_default();
                if places.is_empty() || self.link.searches_archives_once {
                    places.push(place);
                    if self.is_defined.get(symbol.name) == Some(&false) {
                        self.wanted.insert((place, symbol.name));
                    }
                }
            }
        }
        self.archives.push(start..self.open_members.len());
        if self.link.searches_archives_once {
            self.extract(start..self.open_members.len());
        }
    }

    /// Extracts the wanted members among `places`. Like the linkers, it scans forward and wraps
    /// around, which decides between two members that define the same symbol.
    fn extract(&mut self, places: Range<usize>) {
        let mut cursor = places.start;
        while let Some(next) =
            self.first_wanted(cursor..places.end).or_else(|| self.first_wanted(places.clone()))
        {
            self.wanted.remove(&next);
            let (place, symbol) = next;
            cursor = place;
            if !self.is_defined[symbol] {
                self.load(self.open_members[place]);
            }
        }
    }

    fn first_wanted(&self, places: Range<usize>) -> Option<(usize, &'a [u8])> {
        let first: &[u8] = b"";
        self.wanted.range((places.start, first)..(places.end, first)).next().copied()
    }

    fn close_archives(&mut self) {
        let archives = std::mem::take(&mut self.archives);
        while !self.wanted.is_empty() {
            for places in &archives {
                self.extract(places.clone());
            }
        }
        self.open_members.clear();
        self.definitions = HashMap::new();
    }
}
