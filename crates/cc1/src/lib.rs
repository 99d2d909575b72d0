//! What each flag of `clang -cc1` means to offcc.
//!
//! A command is parsed once, when Clang's answer to `-###` is read. Each argument gets a [`Tag`],
//! which travels with the job. Later stages ask for a [`Meaning`], and never for a spelling.

mod meaning;
mod table;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use borsh::{BorshDeserialize, BorshSerialize};

pub use meaning::Meaning;
use table::{FLAGS, Shape};

/// What one argument means. A flag and its separate value have the same meanings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Tag {
    /// One bit for each [`Meaning`].
    meanings: u128,
    /// Where the flag's value starts in this argument, if it is there.
    value_at: Option<u8>,
}

impl Tag {
    pub fn has(self, meaning: Meaning) -> bool {
        self.meanings & bit(meaning) != 0
    }

    /// Splits the argument that has this tag before its value. `None` if it holds no value.
    pub fn split(self, arg: &OsStr) -> Option<(&OsStr, &OsStr)> {
        let (flag, value) = arg.as_bytes().split_at_checked(self.value_at?.into())?;
        Some((OsStr::from_bytes(flag), OsStr::from_bytes(value)))
    }

    /// Whether the argument is the value of the flag before it.
    pub fn is_separate_value(self) -> bool {
        self.value_at == Some(0)
    }
}

// `ChangesEmbeddedCode` is the last meaning.
const _: () = assert!((Meaning::ChangesEmbeddedCode as u32) < u128::BITS);

fn bit(meaning: Meaning) -> u128 {
    1 << meaning as u8
}

/// One tag for each of `args`. A flag that the table does not have gets no meaning.
pub fn parse(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<Tag> {
    let (mut tags, mut args) = (Vec::new(), args.into_iter());
    while let Some(arg) = args.next() {
        let (tag, value_follows) = look_up(arg.as_ref().as_bytes(), |_| true);
        tags.push(tag);
        if value_follows && let Some(value) = args.next() {
            let mut meanings = tag.meanings;
            if tag.has(Meaning::LlvmOption) {
                // LLVM's options share families with Clang's, such as `-print-` and `-stats-file`.
                let is_family = |shape| shape == Shape::Family;
                meanings |= look_up(value.as_ref().as_bytes(), is_family).0.meanings;
            }
            tags.push(Tag { meanings, value_at: Some(0) });
        }
    }
    tags
}

/// Joins the meanings of all rows that match `arg`. Also returns whether its value is the next one.
fn look_up(arg: &[u8], is_wanted: impl Fn(Shape) -> bool) -> (Tag, bool) {
    let (mut tag, mut value_follows) = (Tag::default(), false);
    for &(spelling, shape, meanings) in FLAGS {
        // Every spelling starts with a dash, so the second byte rules most rows out quickly.
        if arg.get(1) != spelling.as_bytes().get(1) || !is_wanted(shape) {
            continue;
        }
        let Some(rest) = arg.strip_prefix(spelling.as_bytes()) else { continue };
        match (shape, rest.is_empty()) {
            (Shape::Exact, true) | (Shape::Family, _) => {}
            (Shape::Separate | Shape::JoinedOrSeparate, true) => value_follows = true,
            (Shape::Joined, _) | (Shape::JoinedOrSeparate, false) => {
                tag.value_at = Some(spelling.len() as u8);
            }
            (Shape::Exact | Shape::Separate, false) => continue,
        }
        tag.meanings |= meanings.iter().fold(0, |bits, &meaning| bits | bit(meaning));
    }
    (tag, value_follows)
}

/// Arguments with their tags.
#[derive(Clone, Debug, Default)]
pub struct Args<'a>(Vec<(&'a OsStr, Tag)>);

impl<'a> Args<'a> {
    pub fn new(args: &'a [OsString], tags: &[Tag]) -> Self {
        args.iter().map(OsString::as_os_str).zip(tags.iter().copied()).collect()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&'a OsStr, Tag)> {
        self.0.iter().copied()
    }

    /// The arguments as the compiler gets them.
    pub fn words(&self) -> impl DoubleEndedIterator<Item = &'a OsStr> {
        self.iter().map(|(arg, _)| arg)
    }

    pub fn has(&self, meaning: Meaning) -> bool {
        self.iter().any(|(_, tag)| tag.has(meaning))
    }

    /// The whole arguments that have `meaning`, in order.
    pub fn with(&self, meaning: Meaning) -> impl DoubleEndedIterator<Item = &'a OsStr> {
        self.iter().filter(move |(_, tag)| tag.has(meaning)).map(|(arg, _)| arg)
    }

    /// The values of the flags that have `meaning`, in order.
    pub fn values(&self, meaning: Meaning) -> impl DoubleEndedIterator<Item = &'a OsStr> {
        let wanted = self.iter().filter(move |(_, tag)| tag.has(meaning));
        wanted.filter_map(|(arg, tag)| Some(tag.split(arg)?.1))
    }

    /// The value of the last flag that has `meaning`, which is the one that Clang goes by.
    pub fn last_value(&self, meaning: Meaning) -> Option<&'a OsStr> {
        self.values(meaning).next_back()
    }

    /// A copy without the flags that have one of `meanings`, and without their values.
    pub fn without(&self, meanings: &[Meaning]) -> Self {
        self.iter().filter(|(_, tag)| !meanings.iter().any(|&it| tag.has(it))).collect()
    }
}

impl<'a> FromIterator<(&'a OsStr, Tag)> for Args<'a> {
    fn from_iter<T: IntoIterator<Item = (&'a OsStr, Tag)>>(args: T) -> Self {
        Self(Vec::from_iter(args))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(line: &str, test: impl Fn(&Args)) {
        let words = Vec::from_iter(line.split(' ').map(OsString::from));
        test(&Args::new(&words, &parse(&words)));
    }

    #[test]
    fn a_value_is_found_joined_or_separate() {
        check("-cc1 -DA=1 -D B -I c -Id -include e -include-pch f", |args| {
            assert_eq!(Vec::from_iter(args.values(Meaning::Define)), ["A=1", "B"]);
            assert_eq!(Vec::from_iter(args.values(Meaning::IncludeFolder)), ["c", "d"]);
            assert_eq!(Vec::from_iter(args.values(Meaning::ForcedInclude)), ["e"]);
            let rest = args.without(&[Meaning::FrontEndOnly, Meaning::HeaderSearch]);
            assert_eq!(Vec::from_iter(rest.words()), ["-cc1", "-include-pch", "f"]);
        });
    }

    #[test]
    fn the_users_text_is_not_read_as_a_flag() {
        check("-MT -emit-pch -main-file-name -E -dumpdir -DA", |args| {
            assert!(!args.has(Meaning::NoShortcuts) && !args.has(Meaning::Define));
        });
    }

    #[test]
    fn an_option_of_llvm_counts_for_its_family_alone() {
        check("-mllvm -print-after-all -mllvm -Dx", |args| {
            assert!(args.has(Meaning::NoShortcuts) && !args.has(Meaning::Define));
        });
    }

    #[test]
    fn the_table_is_sorted_and_no_two_rows_disagree_on_a_value() {
        assert!(FLAGS.is_sorted_by(|first, second| first.0 < second.0));
        let is_joined = |shape| matches!(shape, Shape::Joined | Shape::JoinedOrSeparate);
        for (spelling, shape, _) in FLAGS.iter().filter(|row| is_joined(row.1)) {
            let is_longer = |other: &str| other != *spelling && other.starts_with(spelling);
            let mut longer = FLAGS.iter().filter(|row| is_longer(row.0));
            assert!(longer.all(|row| row.1 == Shape::Family), "{spelling} {shape:?}");
        }
    }
}
