//! What `nvcc --dryrun` prints: its warnings, the variables that it sets, and its commands.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;

use crate::invocation::{APPENDED_FLAGS, ONE_THREAD, STAND_IN_FOLDER};
use crate::{Invocation, Unplanned, shell};

const FILTER: &[u8] = b"-- Filter Dependencies --";
const CICC_FOLDER: &[u8] = b"\"$CICC_PATH/";
/// In the name of each temporary that `--keep` does not keep.
const TEMPORARY: &str = "tmpxft_";

#[derive(Debug, Default, PartialEq)]
pub struct Listing {
    /// What nvcc has to say about the command line.
    pub warnings: Vec<u8>,
    /// The lines that `nvcc --keep -v` prints.
    pub verbose_text: Vec<u8>,
    pub(crate) variables: Vec<(OsString, OsString)>,
    pub(crate) lines: Vec<Line>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Line {
    /// A program and its arguments.
    Command(Vec<Vec<u8>>),
    /// nvcc writes a depfile, here or else to standard output.
    Depfile(Option<Vec<u8>>),
    Remove(Vec<u8>),
}

impl Listing {
    /// Reads the answer to the query for `invocation`.
    pub fn of(invocation: &Invocation, text: &[u8]) -> Result<Self, Unplanned> {
        if invocation.has_threads {
            Self::parse(&without_one_thread(text))
        } else {
            Self::parse(text)
        }
    }

    fn parse(text: &[u8]) -> Result<Self, Unplanned> {
        let mut listing = Self::default();
        for line in text.split_str("\n").filter(|line| !line.is_empty()) {
            if line.starts_with(b"nvcc warning") {
                listing.warnings.extend([line, b"\n"].concat());
                continue;
            }
            let unknown = || Unplanned::naming("a line of nvcc's listing", line);
            let line = line.strip_prefix(b"#$ ").ok_or_else(unknown)?;
            let shown = line.replace(format!("{STAND_IN_FOLDER}/"), "");
            listing.verbose_text.extend([b"#$ ", &shown[..], b"\n"].concat());
            match assignment(line) {
                // A later one would hold for some of the commands only.
                Some(_) if !listing.lines.is_empty() => return Err(unknown()),
                Some((name, value)) => {
                    listing.variables.retain(|(earlier, _)| earlier != name);
                    listing.variables.push((name.into(), value.into()));
                }
                None if line.contains_str(TEMPORARY) => return Err(unknown()),
                None => listing.lines.push(listing.parse_line(line)?),
            }
        }
        Ok(listing)
    }

    pub(crate) fn variable(&self, wanted: &str) -> Option<&OsStr> {
        self.variables.iter().find(|(name, _)| name == wanted).map(|(_, value)| &**value)
    }

    fn parse_line(&self, line: &[u8]) -> Result<Line, Unplanned> {
        // These two are nvcc's own work, and their paths have no quotes.
        if let Some(path) = line.strip_prefix(b"rm ") {
            return Ok(Line::Remove(path.into()));
        }
        match line.strip_prefix(FILTER).map(|rest| (rest, rest.strip_prefix(b" > "))) {
            Some((b"", _)) => return Ok(Line::Depfile(None)),
            Some((_, Some(path))) => return Ok(Line::Depfile(Some(path.into()))),
            _ => {}
        }
        let (folder, rest) = match (line.strip_prefix(CICC_FOLDER), self.variable("CICC_PATH")) {
            (Some(rest), Some(folder)) => (folder.as_bytes(), [b"\"/", rest].concat()),
            _ => (&b""[..], line.into()),
        };
        let words = shell::split(&rest).filter(|words| !words.is_empty());
        let mut words = words.ok_or_else(|| Unplanned::new("a command that needs a shell"))?;
        words[0].splice(..0, folder.iter().copied());
        Ok(Line::Command(words))
    }
}

fn assignment(line: &[u8]) -> Option<(&OsStr, &OsStr)> {
    let (name, value) = line.split_once_str("=")?;
    let is_name =
        !name.is_empty() && name.iter().all(|&it| it.is_ascii_alphanumeric() || it == b'_');
    is_name.then(|| (OsStr::from_bytes(name), OsStr::from_bytes(value)))
}

/// `text` without what nvcc says of the [`ONE_THREAD`] that the query has added.
fn without_one_thread(text: &[u8]) -> Vec<u8> {
    const REDEFINED: &str = "nvcc warning : incompatible redefinition for option 'threads', \
        the last value of this option was used\n";
    let text = text.replacen(REDEFINED, "", 1).replacen(format!("{ONE_THREAD}\""), "\"", 1);
    text.replacen(format!("#$ {APPENDED_FLAGS}=\"\"\n"), "", 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_commands_and_warnings_are_told_apart() {
        let text = "nvcc warning : old\n#$ CICC_PATH=/x\n#$ CICC_PATH=/a b\n\
            #$ \"$CICC_PATH/cicc\" -ftz=0 \"a.ii\"\n\
            #$ -- Filter Dependencies -- > a b.d\n";
        let listing = Listing::parse(text.as_bytes()).unwrap();
        assert_eq!(listing.warnings, b"nvcc warning : old\n");
        assert_eq!(listing.variables, [("CICC_PATH".into(), "/a b".into())]);
        let cicc = ["/a b/cicc", "-ftz=0", "a.ii"].map(Vec::from).into();
        assert_eq!(listing.lines, [Line::Command(cicc), Line::Depfile(Some("a b.d".into()))]);
    }

    #[test]
    fn a_line_that_is_not_understood_is_unplanned() {
        for text in ["news", "#$ ", "#$ a | b", "#$ a\n#$ A=1", "#$ a /t/tmpxft_1", "#$ \"$A/b\""] {
            assert!(Listing::parse(text.as_bytes()).is_err(), "{text}");
        }
    }
}
