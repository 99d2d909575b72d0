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
    /// GNU ld forgets an archive once it has passed it and its group. lld and mold never do.
    pub(crate) forgets_archives: bool,
}

impl<'a> Link<'a> {
    /// For each object, whether it is linked when `roots` are undefined from the start.
    pub(super) fn run(&'a self, roots: &[&'a [u8]]) -> Vec<bool> {
        let mut state = State {
            link: self,
            linked: vec![false; self.symbols.len()],
            is_defined: roots.iter().map(|&root| (root, false)).collect(),
            shelf: Vec::new(),
            archives: Vec::new(),
            offers: HashMap::new(),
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
            if !self.forgets_archives {
                state.extract(0..state.shelf.len());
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
    /// The members of the open archives.
    shelf: Vec<usize>,
    /// Where each open archive is on the shelf.
    archives: Vec<Range<usize>>,
    /// The places on the shelf that define each symbol.
    offers: HashMap<&'a [u8], Vec<usize>>,
    /// Places on the shelf, each with a symbol that it defines and that has been needed.
    wanted: BTreeSet<(usize, &'a [u8])>,
}

impl<'a> State<'a> {
    fn load(&mut self, object: usize) {
        self.linked[object] = true;
        let symbols = &self.link.symbols[object];
        let defined = symbols.iter().filter(|symbol| symbol.is_offered());
        self.is_defined.extend(defined.map(|symbol| (symbol.name, true)));
        for symbol in symbols.iter().filter(|symbol| symbol.is_needed()) {
            let name = self.link.renamed.get(symbol.name).copied().unwrap_or(symbol.name);
            if !self.is_defined.contains_key(name) {
                self.is_defined.insert(name, false);
                let places = self.offers.get(name).into_iter().flatten();
                self.wanted.extend(places.map(|&place| (place, name)));
            }
        }
    }

    fn open(&mut self, members: Range<usize>) {
        let start = self.shelf.len();
        self.shelf.extend(members.filter(|&member| !self.linked[member]));
        for (place, &member) in self.shelf.iter().enumerate().skip(start) {
            for symbol in self.link.symbols[member].iter().filter(|symbol| symbol.is_offered()) {
                let places = self.offers.entry(symbol.name).or_default();
                if places.is_empty() || self.link.forgets_archives {
                    places.push(place);
                    if self.is_defined.get(symbol.name) == Some(&false) {
                        self.wanted.insert((place, symbol.name));
                    }
                }
            }
        }
        self.archives.push(start..self.shelf.len());
        if self.link.forgets_archives {
            self.extract(start..self.shelf.len());
        }
    }

    /// Goes round `places` until none is wanted, which decides between equal definitions.
    fn extract(&mut self, places: Range<usize>) {
        let mut cursor = places.start;
        while let Some(next) =
            self.first_wanted(cursor..places.end).or_else(|| self.first_wanted(places.clone()))
        {
            self.wanted.remove(&next);
            let (place, symbol) = next;
            cursor = place;
            if !self.is_defined[symbol] {
                self.load(self.shelf[place]);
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
            archives.iter().for_each(|places| self.extract(places.clone()));
        }
        self.shelf.clear();
        self.offers = HashMap::new();
    }
}
