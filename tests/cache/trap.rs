//! Leads a header into a preamble, and sees what becomes of a source that includes it.

use std::cell::RefCell;
use std::ops::Deref;

use offcc_testkit::Llvm;

use crate::project::{Built, OFFCC, Project, RUNTIME, Tally};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fate {
    Used,
    /// Not precompiled, for a reason that holds this text.
    Refused(&'static str),
    /// Precompiled, but this source was compiled without it.
    Declined,
    /// Not even tried.
    Untried,
    /// Precompiled, and the source fails as it does with Clang, whose message holds this text.
    Error(&'static str),
}

/// Reports every trap that has sprung when it is dropped.
pub(crate) struct Traps {
    project: Project,
    faults: RefCell<Vec<String>>,
}

impl Deref for Traps {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

/// Makes a header long enough to be worth precompiling.
pub(crate) fn padded(text: &str) -> String {
    format!("#pragma once\n{RUNTIME}\n{text}\n/*{}*/\n", " ".repeat(100_000))
}

impl Traps {
    pub(crate) fn new(project: Project) -> Self {
        Self { project, faults: RefCell::default() }
    }

    pub(crate) fn with(llvm: Llvm) -> Self {
        Self::new(Project::with(llvm))
    }

    /// A source that includes `header` and goes on with `body`.
    pub(crate) fn header(&self, name: &str, flags: &str, header: &str, body: &str, fate: Fate) {
        self.write(format!("{name}.h"), padded(header));
        self.source(name, flags, &format!("#include \"{name}.h\"\n"), body, fate);
    }

    /// Compiles `includes` alone, so that they are in demand, and then with `body`.
    pub(crate) fn source(&self, name: &str, flags: &str, includes: &str, body: &str, fate: Fate) {
        // Flags of its own keep each trap from the others' preambles and refusals.
        let line = format!("{flags} '-DTRAP={name}' '{name}.cu'");
        let write = |body: &str| self.write(format!("{name}.cu"), format!("{includes}\n{body}\n"));
        write("// Alone.");
        self.take(self.project.offcc(&line));
        write(body);
        let (tally, clang, mut difference) = self.compare(&line);
        let (is_built, mut uses) = (tally.runs("preamble") > 0, tally.hits("preamble"));
        let reasons = tally.reasons();
        let is_refused = reasons.contains("refused");
        if is_built && !is_refused && uses == 0 && difference.is_none() {
            // A plain pass may have cleared a suspicion.
            write(&format!("{body} // Again."));
            let again;
            (again, _, difference) = self.compare(&line);
            uses = again.hits("preamble");
        }
        let is_right = match fate {
            Fate::Used => uses > 0 && !is_refused,
            Fate::Refused(reason) => uses == 0 && reasons.contains(reason),
            Fate::Declined => is_built && !is_refused && uses == 0,
            Fate::Untried => !is_built && uses == 0,
            Fate::Error(_) => is_built && !is_refused,
        };
        let seen = format!("not {fate:?}: built {is_built}, used {uses} times. {reasons}");
        // Or a typo in the trap would pass, as both compilers reject it.
        let is_as_meant = match fate {
            Fate::Error(message) => !clang.succeeded && clang.diagnostics.contains(message),
            _ => clang.succeeded,
        };
        let verdict = format!("Clang's verdict is another:\n{}", clang.diagnostics);
        let faults = [difference, (!is_right).then_some(seen), (!is_as_meant).then_some(verdict)];
        let faults = faults.into_iter().flatten();
        self.faults.borrow_mut().extend(faults.map(|fault| format!("{name}: {fault}")));
    }

    fn compare(&self, line: &str) -> (Tally, Built, Option<String>) {
        let (tally, ours) = self.tally(self.start(OFFCC).args(self.words(line)));
        let (ours, clang) = (self.take(ours), self.take(self.clang(line)));
        let difference = ours.difference(&clang);
        (tally, clang, difference)
    }
}

impl Drop for Traps {
    fn drop(&mut self) {
        let faults = self.faults.take().join("\n");
        assert!(faults.is_empty() || std::thread::panicking(), "{:?}:\n{faults}", self.llvm);
    }
}
