//! What the text of a preamble's headers says about it. Comments and skipped branches count too,
//! which only errs on the safe side.

use std::collections::BTreeSet;

use borsh::{BorshDeserialize, BorshSerialize};
use bstr::ByteSlice;

/// Their meaning depends on where a header is included from, or is not saved.
const UNSAVED: [&str; 4] =
    ["__BASE_FILE__", "__INCLUDE_LEVEL__", "redefine_extname", "type_tag_for_datatype"];

/// Sorted hashes of words.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(super) struct Words {
    all: Vec<u32>,
    device_names: Vec<u32>,
}

impl Words {
    pub(super) fn has(&self, word: &[u8]) -> bool {
        self.all.binary_search(&hash(word)).is_ok()
    }

    pub(super) fn is_device_name(&self, name: &[u8]) -> bool {
        self.device_names.binary_search(&hash(name)).is_ok()
    }
}

#[derive(Default)]
pub(super) struct Survey {
    all: foldhash::HashSet<u32>,
    device_names: BTreeSet<u32>,
    pub(super) pushed_macros: BTreeSet<Vec<u8>>,
    /// Whether a pragma marks a macro, so that its uses raise warnings.
    marks_macros: bool,
}

impl Survey {
    pub(super) fn add(&mut self, text: &[u8]) {
        self.add_words(text);
        let marks =
            ["pragma clang deprecated", "pragma clang final", "pragma clang restrict_expansion"];
        self.marks_macros |= marks.iter().any(|mark| text.contains_str(mark));
    }

    pub(super) fn add_pushed_macros(&mut self, text: &[u8]) {
        for at in text.find_iter("push_macro") {
            let name = text[at..].lines().next().and_then(|line| line.split_str("\"").nth(1));
            let name = name.map(|name| name.trim_end_with(|it| it == '\\'));
            self.pushed_macros
                .extend(name.filter(|name| name.iter().all(is_in_word)).map(Vec::from));
        }
    }

    /// A device name is a word before `(`, `[` or `;`, in a declaration that has said `device` and
    /// not `host`, in any spelling.
    fn add_words(&mut self, text: &[u8]) {
        let (mut says_device, mut says_host, mut says_attribute) = Default::default();
        let mut at = 0;
        while let Some(&first) = text.get(at) {
            let word =
                &text[at..at + text[at..].iter().take_while(|byte| is_in_word(byte)).count()];
            at += word.len().max(1);
            if word.is_empty() {
                if matches!(first, b';' | b'{' | b'}') {
                    (says_device, says_host, says_attribute) = (false, false, false);
                }
                continue;
            }
            self.all.insert(hash(word));
            if says_device && !says_host && matches!(text.get(at), Some(b'(' | b';' | b'[')) {
                self.device_names.insert(hash(word));
            }
            // In lower case it is a variable, unless it follows `__attribute__` or a word follows it.
            let is_before_word = || text[at..].trim_ascii_start().first().is_some_and(is_in_word);
            let is_attribute = word.len() <= 6 && (says_attribute || is_before_word());
            if word.len() >= 4 && (word[0] == b'_' || word[0].is_ascii_uppercase() || is_attribute)
            {
                let has =
                    |part: &[u8]| word.windows(part.len()).any(|it| it.eq_ignore_ascii_case(part));
                says_device |= has(b"device");
                says_host |= has(b"host");
                says_attribute |= word.starts_with(b"__");
            }
        }
    }

    pub(super) fn has_unsaved_state(&self) -> bool {
        self.marks_macros || UNSAVED.iter().any(|word| self.all.contains(&hash(word.as_bytes())))
    }

    pub(super) fn into_words(self) -> Words {
        let mut all = Vec::from_iter(self.all);
        all.sort_unstable();
        Words { all, device_names: self.device_names.into_iter().collect() }
    }
}

pub(super) fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

/// Stored, so it must be the same in every process and release.
fn hash(word: &[u8]) -> u32 {
    word.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// The last name of a mangled function outside `std`, if it is an ordinary one.
pub(super) fn function_name(symbol: &[u8]) -> Option<&[u8]> {
    let mut rest = symbol.strip_prefix(b"_Z")?;
    let is_nested = rest.starts_with(b"N");
    let mut name = None;
    while is_nested || name.is_none() {
        rest = rest.trim_start_with(|it| "NKL".contains(it));
        let Some((part, after)) = split_name(rest) else { break };
        (name, rest) = (Some(part), after);
    }
    name
}

/// Takes a name that follows its length off a part of a symbol.
pub(super) fn split_name(mangled: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) =
        mangled.split_at(mangled.iter().take_while(|it| it.is_ascii_digit()).count());
    rest.split_at_checked(length.to_str().ok()?.parse().ok()?)
}
