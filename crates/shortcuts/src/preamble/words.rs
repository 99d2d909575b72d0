//! Splits source text and mangled symbols into words. Comments and skipped `#if` branches count
//! too, so a search may find too much but never too little.

use borsh::{BorshDeserialize, BorshSerialize};
use bstr::ByteSlice;

/// A set of words, stored as sorted hashes. A collision gives a false positive.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(super) struct WordSet(Vec<u32>);

impl WordSet {
    pub(super) fn has(&self, word: &[u8]) -> bool {
        self.0.binary_search(&hash(word)).is_ok()
    }

    /// Whether the set has an identifier that occurs in `symbol`, mangled or not.
    pub(super) fn may_name(&self, symbol: &[u8]) -> bool {
        let mangled = (0..symbol.len()).filter_map(|at| Some(split_name(&symbol[at..])?.0));
        mangled.chain(of(symbol)).any(|name| self.has(name))
    }
}

impl<'a> FromIterator<&'a [u8]> for WordSet {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(words: I) -> Self {
        let distinct: foldhash::HashSet<_> = words.into_iter().map(hash).collect();
        let mut hashes = Vec::from_iter(distinct);
        hashes.sort_unstable();
        Self(hashes)
    }
}

/// Stored, so it must be the same in every process and release.
fn hash(word: &[u8]) -> u32 {
    word.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

pub(super) fn of(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| !is_in_word(byte)).filter(|word| !word.is_empty())
}

pub(super) fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

/// Splits an Itanium `<source-name>`, such as `3foo`, off the start of `mangled`.
pub(super) fn split_name(mangled: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) =
        mangled.split_at(mangled.iter().take_while(|it| it.is_ascii_digit()).count());
    rest.split_at_checked(length.to_str().ok()?.parse().ok()?)
}
