//! Predicts which objects and archive members the host linker will take.

use std::collections::{BTreeSet, HashMap};

use super::resolution::Link;
use crate::host_line::{HostLine, Linker};
use crate::scan::{Inputs, Object, Symbol};

/// The host link, as far as it decides which device code the program uses.
pub(super) struct Host<'o, 'a, 'line> {
    inputs: &'o Inputs<'a>,
    line: &'line HostLine,
    linker: Linker,
    /// The symbols of each object. `None` if no archive member has device code to link, or if the
    /// linker's choice cannot be predicted. Then every member counts as linked, except those of a
    /// toolkit's runtime archives.
    symbols: Option<Vec<Vec<Symbol<'a>>>>,
}

impl<'o, 'a, 'line> Host<'o, 'a, 'line> {
    pub(super) fn new(
        inputs: &'o Inputs<'a>,
        line: &'line HostLine,
        linker: Linker,
        awaits_link: &[bool],
    ) -> Self {
        let needs_prediction = |(object, &awaits_link): (&Object, &bool)| {
            object.lazy && !object.is_runtime && (awaits_link || object.contents.error.is_some())
        };
        let matters = inputs.objects.iter().zip(awaits_link).any(needs_prediction);
        let read = || inputs.objects.iter().map(Object::host_symbols).collect::<Vec<_>>();
        // GCC keeps the symbols of an `-flto` object in a format of its own.
        let are_known =
            |all: &Vec<Vec<Symbol>>| all.iter().flatten().all(|it| it.name != b"__gnu_lto_slim");
        let symbols = (matters && !line.has_undefined_glob).then(read).filter(are_known);
        Self { inputs, line, linker, symbols }
    }

    /// For each object, whether the host linker takes it, given `--undefined` for each of `forced`.
    pub(super) fn linked(&self, forced: &BTreeSet<&'a [u8]>) -> Vec<bool> {
        let Some(symbols) = &self.symbols else {
            let objects = self.inputs.objects.iter();
            let is_forced = |object: &Object| {
                let mut symbols = object.host_symbols().into_iter();
                symbols.any(|symbol| symbol.is_exported() && forced.contains(symbol.name))
            };
            return objects.map(|it| !(it.lazy && it.is_runtime) || is_forced(it)).collect();
        };
        let prefixed = |prefix: &[u8], name| [prefix, name].concat();
        let wrapped = self.line.wrapped.iter().map(Vec::as_slice);
        let wrapped: Vec<_> =
            wrapped.map(|it| (it, prefixed(b"__wrap_", it), prefixed(b"__real_", it))).collect();
        let mut renamed = HashMap::new();
        for (name, wrapper, real) in &wrapped {
            renamed.extend([(*name, wrapper.as_slice()), (real.as_slice(), *name)]);
        }
        let mut roots: Vec<&[u8]> = self.line.roots.iter().map(Vec::as_slice).collect();
        roots.extend(self.inputs.roots.iter().chain(forced));
        let searches_archives_once = self.linker == Linker::Gnu;
        Link { steps: &self.inputs.steps, symbols, renamed, searches_archives_once }.run(&roots)
    }
}
