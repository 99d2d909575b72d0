//! Preprocesses a prefix twice in a row. A pass reads the same directives again after
//! `-include-pch`, and that second reading must change nothing.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use super::compiler::Compiler;
use super::prefix::Prefix;
use super::words::{self, WordSet};
use crate::pass::words;

const SEPARATOR: &[u8] = b"offcc_second_reading";

/// The output of `-E -dD` for both readings, with [`SEPARATOR`] between them.
pub(super) struct Preprocessed(Vec<u8>);

impl Preprocessed {
    pub(super) fn of(compiler: &mut Compiler) -> Result<Self> {
        let prefix = compiler.prefix;
        // `#pragma pop_macro` can undefine a leading macro without a trace in the output. Defining
        // it again here makes that visible.
        let restore = |name| format!("#ifndef {name}\n#define {name}\n#endif\n");
        let restored =
            String::from_iter(prefix.leading_macros().map(|name| restore(name.as_bstr())));
        let body =
            [restored.as_bytes(), SEPARATOR, b"\n", &prefix.undef_lines(), &prefix.text].concat();
        let more = words!["-E", "-P", "-dD", "-w", "-o", "-"];
        let command = compiler.command(compiler.options, &more, &body)?;
        Ok(Self(compiler.run(command)?.stdout))
    }

    pub(super) fn first_reading(&self) -> &[u8] {
        self.0.split_once_str(SEPARATOR).map_or(&self.0, |(first, _)| first)
    }

    /// The macros that the first reading defines or undefines, predefined ones included.
    pub(super) fn macros(&self) -> impl Iterator<Item = &[u8]> {
        self.first_reading().lines().filter_map(macro_set_by).map(|(name, _)| name)
    }

    /// The word `diagnostic`, and the macros that may expand to it.
    pub(super) fn leading_to_diagnostic_pragmas(&self) -> WordSet {
        let mut users = HashMap::<_, Vec<_>>::new();
        for (name, definition) in self.first_reading().lines().filter_map(macro_set_by) {
            words::of(definition.unwrap_or_default())
                .for_each(|word| users.entry(word).or_default().push(name));
        }
        let (mut found, mut pending) = (Vec::new(), vec![&b"diagnostic"[..]]);
        while let Some(word) = pending.pop() {
            pending.extend(users.remove(word).unwrap_or_default());
            found.push(word);
        }
        found.into_iter().collect()
    }

    /// The source's leading macros, and any header without a guard such as `<cassert>`, are read
    /// again after the preamble. That must give no code, and leave every macro as it was.
    pub(super) fn check_second_reading(&self, prefix: &Prefix) -> Result<()> {
        // Even an identical redefinition moves the location that notes in diagnostics show.
        let is_set_once = |leading| self.macros().filter(|name| *name == leading).count() == 1;
        ensure!(
            prefix.leading_macros().all(is_set_once),
            "a macro that is defined before its headers is also set elsewhere"
        );
        let macros_after = |text| {
            let mut macros: HashMap<_, _> =
                ByteSlice::lines(text).filter_map(macro_set_by).collect();
            macros.retain(|_, definition| definition.is_some());
            macros
        };
        let first = self.first_reading();
        let second = self.0.get(first.len() + SEPARATOR.len()..).unwrap_or(first);
        let is_silent = |line: &[u8]| line.trim_ascii().is_empty() || macro_set_by(line).is_some();
        ensure!(
            second.lines().all(is_silent) && macros_after(&self.0[..]) == macros_after(first),
            "one of its headers has no include guard"
        );
        Ok(())
    }
}

/// The name of a macro, and its definition unless the line removes it.
fn macro_set_by(line: &[u8]) -> Option<(&[u8], Option<&[u8]>)> {
    let line = line.trim_ascii();
    let definition = line.strip_prefix(b"#define ");
    let rest = definition.or(line.strip_prefix(b"#undef "))?;
    Some((&rest[..rest.find_byteset(b"( ").unwrap_or(rest.len())], definition))
}
