//! Chooses the device code that other device code needs.

use std::collections::{HashMap, HashSet};

use crate::scan::{DeviceFile, Symbol};

/// The positions in `candidates`, in order, of those that `linked` needs, directly or not.
pub(super) fn needed<'a>(linked: &[&DeviceFile<'a>], candidates: &[&DeviceFile<'a>]) -> Vec<usize> {
    if candidates.is_empty() {
        return Vec::new();
    }
    let candidate_symbols: Vec<_> =
        candidates.iter().map(|candidate| candidate.symbols()).collect();
    let mut first_definition = HashMap::new();
    let mut closure = Closure::default();
    linked.iter().for_each(|device_file| closure.add(device_file.symbols()));
    for (at, symbols) in candidate_symbols.iter().enumerate() {
        for symbol in symbols.iter().filter(|symbol| symbol.is_exported()) {
            first_definition.entry(symbol.name).or_insert(at);
        }
    }
    let mut chosen = Vec::new();
    let mut next = 0;
    while let Some(&name) = closure.needed.get(next) {
        next += 1;
        if let Some(&at) = first_definition.get(name).filter(|_| !closure.defined.contains(name)) {
            chosen.push(at);
            closure.add(candidate_symbols[at]);
        }
    }
    chosen.sort_unstable();
    chosen
}

#[derive(Default)]
struct Closure<'a> {
    defined: HashSet<&'a [u8]>,
    needed: Vec<&'a [u8]>,
}

impl<'a> Closure<'a> {
    fn add(&mut self, symbols: &[Symbol<'a>]) {
        self.defined.extend(symbols.iter().filter(|it| it.is_exported()).map(|it| it.name));
        self.needed.extend(symbols.iter().filter(|it| it.is_needed()).map(|it| it.name));
    }
}
