//! Preprocesses a preamble's directives twice in a row, to see what they do to macros.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use super::build::Builder;
use super::walk::Prefix;
use super::words::{self, Words};
use crate::pass::words;

const REPEAT: &[u8] = b"offcc_second_reading";

/// The preprocessor's output, with the definitions of macros.
pub(super) struct Preprocessed(Vec<u8>);

impl Preprocessed {
    pub(super) fn of(builder: &mut Builder) -> Result<Self> {
        let prefix = builder.prefix;
        // `pop_macro` can remove a switch, and prints nothing.
        let lost = prefix.switches().map(|name| name.as_bstr());
        let lost =
            String::from_iter(lost.map(|name| format!("#ifndef {name}\n#define {name}\n#endif\n")));
        let body = [lost.as_bytes(), REPEAT, b"\n", &prefix.undoing(), &prefix.text].concat();
        let more = words!["-E", "-P", "-dD", "-w", "-o", "-"];
        Ok(Self(builder.run(builder.command(builder.options, &more, &body)?)?.stdout))
    }

    pub(super) fn first_reading(&self) -> &[u8] {
        self.0.split_once_str(REPEAT).map_or(&self.0, |(first, _)| first)
    }

    /// Those that the first reading defines or removes, the compiler's own included.
    pub(super) fn macros(&self) -> impl Iterator<Item = &[u8]> {
        self.first_reading().lines().filter_map(macro_set_by).map(|(name, _)| name)
    }

    /// The word `diagnostic`, and the macros that may expand to it.
    pub(super) fn leading_to_diagnostic_pragmas(&self) -> Words {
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

    /// Switches, and a header without a guard such as `<cassert>`, are read again after the preamble.
    /// That must give no code, and leave every macro as it was.
    pub(super) fn check_second_reading(&self, prefix: &Prefix) -> Result<()> {
        // Even an equal definition would show, in the notes of diagnostics.
        let is_set_once = |switch| self.macros().filter(|name| *name == switch).count() == 1;
        ensure!(
            prefix.switches().all(is_set_once),
            "a macro that is defined before its headers is also set elsewhere"
        );
        let macros_after = |text| {
            let mut macros: HashMap<_, _> =
                ByteSlice::lines(text).filter_map(macro_set_by).collect();
            macros.retain(|_, definition| definition.is_some());
            macros
        };
        let first = self.first_reading();
        let second = self.0.get(first.len() + REPEAT.len()..).unwrap_or(first);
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
