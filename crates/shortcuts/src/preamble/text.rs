//! Searches source text for the few constructs that a preamble changes and that leave no trace in
//! the compiler's output.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use super::words::{WordSet, is_in_word};

/// Macros whose values depend on the file that includes the header.
const INCLUDER_MACROS: [&str; 2] = ["__BASE_FILE__", "__INCLUDE_LEVEL__"];
/// Clang itself and its headers push these macros, and may never pop them.
const LEFT_PUSHED: [&str; 6] = [
    "DEFINE_MIN_MAX_FUNCTIONS",
    "__GCC_CONSTRUCTIVE_SIZE",
    "__GCC_DESTRUCTIVE_SIZE",
    "stderr",
    "stdin",
    "stdout",
];
/// Text that needs state which Clang does not save: the token count (`#pragma clang max_tokens_*`),
/// whether an OpenMP `atomic` came earlier, or a function that is named only by its symbol.
const NEEDS_UNSAVED_STATE: [&str; 3] = ["max_tokens_", "atomic_default_mem_order", "\"_Z"];

/// Whether a user's file, in the preamble or after it, may need state that Clang does not save.
pub(super) fn needs_unsaved_state(text: &[u8]) -> bool {
    let has_any = |parts: &[&str]| parts.iter().any(|part| text.contains_str(part));
    // Clang checks that all critical sections of one name have the same hint.
    let names_section =
        || text.split_str("critical").skip(1).any(|it| it.trim_ascii_start().starts_with(b"("));
    has_any(&NEEDS_UNSAVED_STATE)
        || text.contains_str("hint") && names_section()
        || text.contains_str("pop_macro") && has_any(&LEFT_PUSHED)
}

pub(super) fn check_words(words: &WordSet) -> Result<()> {
    let has_any = INCLUDER_MACROS.iter().any(|word| words.has(word.as_bytes()));
    ensure!(!has_any, "its headers depend on the file that includes them");
    Ok(())
}

/// Adds the macros that `text` may push to `names`. Fails if another macro supplies the name.
pub(super) fn add_pushed_macros(text: &[u8], names: &mut BTreeSet<Vec<u8>>) -> Result<()> {
    for after in text.split_str("push_macro").skip(1) {
        let Some(argument) = after.trim_ascii_start().strip_prefix(b"(") else { continue };
        // Inside `_Pragma`, the quotes are escaped.
        let quoted = argument.trim_start_with(|it| it == ' ' || it == '\\').strip_prefix(b"\"");
        ensure!(quoted.is_some(), "its headers push a macro whose name they compute");
        names
            .extend(quoted.and_then(|it| it.split(|byte| !is_in_word(byte)).next()).map(Vec::from));
    }
    Ok(())
}

/// Whether the probe should check that the macro `name` is neither left pushed nor annotated.
pub(super) fn is_probed(name: &[u8]) -> bool {
    !name.is_empty() && LEFT_PUSHED.iter().all(|pushed| name != pushed.as_bytes())
}
