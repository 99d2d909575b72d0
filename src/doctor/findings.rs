//! The lines of one section of the doctor's report.

use std::fmt;
use std::path::Path;

use offcc_toolchain::Origin;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Found,
    /// A test build that succeeded.
    Ok,
    /// A part that is not installed, which matters only to those who want it.
    Missing,
    /// A part that is installed and does not work.
    Problem,
    /// What to install or pass for the line before.
    Fix,
    Note,
}

#[derive(Default)]
pub(super) struct Findings {
    lines: Vec<(Kind, String)>,
}

impl Findings {
    pub(super) fn add(&mut self, kind: Kind, text: impl fmt::Display) {
        self.lines.push((kind, text.to_string()));
    }

    /// Reports a problem unless `folder` exists. A flag or a variable may name one that does not.
    pub(super) fn check_folder(&mut self, folder: &Path, origin: Origin) -> bool {
        let exists = folder.is_dir();
        if !exists {
            self.add(
                Kind::Problem,
                format_args!("there is no folder {} ({origin})", folder.display()),
            );
            self.add(Kind::Fix, "correct that path, or leave it out and offcc searches");
        }
        exists
    }

    pub(super) fn count(&self, kind: Kind) -> usize {
        self.lines.iter().filter(|line| line.0 == kind).count()
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().try_for_each(|(kind, text)| {
            writeln!(formatter, "  {:9}{text}", format!("{kind:?}").to_lowercase())
        })
    }
}
