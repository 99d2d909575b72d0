//! A harness for the preamble guards: gets a header precompiled, compiles a source that includes
//! it, and checks both the result and whether the preamble was used.

use std::cell::RefCell;
use std::ops::Deref;

use offcc_testkit::Llvm;

use crate::project::{Built, Counters, OFFCC, Project, RUNTIME};

/// What should happen to a case's preamble.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Expected {
    Used,
    /// Not precompiled, with a reason that contains this text.
    Refused(&'static str),
    /// Precompiled, but this source was compiled without it.
    Declined,
    /// No preamble was attempted.
    Untried,
    /// Precompiled, and the source fails as it does with Clang, whose message contains this text.
    Error(&'static str),
    /// Likewise, but a preamble is refused.
    RefusedAndError(&'static str),
}

/// Collects the failures of all its cases, and reports them when it is dropped.
pub(crate) struct Cases {
    project: Project,
    failures: RefCell<Vec<String>>,
}

impl Deref for Cases {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

/// Makes a header long enough to be worth precompiling.
pub(crate) fn padded(text: &str) -> String {
    format!("#pragma once\n{RUNTIME}\n{text}\n/*{}*/\n", " ".repeat(100_000))
}

impl Cases {
    pub(crate) fn new(project: Project) -> Self {
        Self { project, failures: RefCell::default() }
    }

    pub(crate) fn with(llvm: Llvm) -> Self {
        Self::new(Project::with(llvm))
    }

    /// A source that includes `header` and goes on with `body`.
    pub(crate) fn header(
        &self,
        name: &str,
        flags: &str,
        header: &str,
        body: &str,
        expected: Expected,
    ) {
        self.write(format!("{name}.h"), padded(header));
        self.source(name, flags, &format!("#include \"{name}.h\"\n"), body, expected);
    }

    /// Compiles `includes` alone, which makes them worth precompiling, and then with `body`.
    pub(crate) fn source(
        &self,
        name: &str,
        flags: &str,
        includes: &str,
        body: &str,
        expected: Expected,
    ) {
        // A distinct `-D` keeps each case from sharing preambles and refusals with the others.
        let line = format!("{flags} '-DOFFCC_CASE={name}' '{name}.cu'");
        let write = |body: &str| self.write(format!("{name}.cu"), format!("{includes}\n{body}\n"));
        write("// Alone.");
        self.take(self.project.offcc(&line));
        write(body);
        let (counters, clang, mut difference) = self.compare(&line);
        let (is_built, mut uses) = (counters.runs("preamble") > 0, counters.hits("preamble"));
        let reasons = counters.reasons();
        let is_refused = reasons.contains("refused");
        if is_built && !is_refused && uses == 0 && difference.is_none() {
            // The plain pass may have allowed the undefined symbols that declined the preamble.
            write(&format!("{body} // Again."));
            let again;
            (again, _, difference) = self.compare(&line);
            uses = again.hits("preamble");
        }
        // Only a pass that would miss has a reason.
        write("// Edited.");
        let explained = if is_refused { self.explain(&line) } else { String::new() };
        write(body);
        let is_right = match expected {
            Expected::Used => uses > 0 && !is_refused,
            Expected::Refused(reason) => uses == 0 && is_refused && explained.contains(reason),
            Expected::Declined => is_built && !is_refused && uses == 0,
            Expected::Untried => !is_built && uses == 0,
            Expected::Error(_) => is_built && !is_refused,
            Expected::RefusedAndError(_) => is_refused,
        };
        let seen =
            format!("not {expected:?}: built {is_built}, used {uses} times. {reasons} {explained}");
        // Without this, a case with a typo would pass, because both compilers reject it.
        let clang_is_as_expected = match expected {
            Expected::Error(message) | Expected::RefusedAndError(message) => {
                !clang.succeeded && clang.diagnostics.contains(message)
            }
            _ => clang.succeeded,
        };
        let verdict = format!("unexpected result from Clang:\n{}", clang.diagnostics);
        let failures =
            [difference, (!is_right).then_some(seen), (!clang_is_as_expected).then_some(verdict)];
        let failures = failures.into_iter().flatten();
        self.failures.borrow_mut().extend(failures.map(|failure| format!("{name}: {failure}")));
    }

    fn compare(&self, line: &str) -> (Counters, Built, Option<String>) {
        let (counters, ours) = self.run_and_count(self.start(OFFCC).args(self.words(line)));
        let (ours, clang) = (self.take(ours), self.take(self.clang(line)));
        let difference = ours.difference(&clang);
        (counters, clang, difference)
    }
}

impl Drop for Cases {
    fn drop(&mut self) {
        let failures = self.failures.take().join("\n");
        assert!(failures.is_empty() || std::thread::panicking(), "{:?}:\n{failures}", self.llvm);
    }
}
