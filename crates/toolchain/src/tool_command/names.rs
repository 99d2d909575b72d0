//! Replaces the stand-in file names of a shared `clang -###` query with the real ones.

use std::ffi::{OsStr, OsString};

use offcc_cc1::Meaning;
use offcc_options::STAND_IN;

use super::{ToolCommand, Word};

impl ToolCommand {
    /// Returns whether no stand-in is left.
    pub(crate) fn restore_names(&mut self, names: &[(OsString, OsString)]) -> bool {
        let restore = |word: &mut OsString| match names.iter().find(|(it, _)| it == word) {
            Some((_, real)) => {
                word.clone_from(real);
                true
            }
            None => is_real(word),
        };
        let pass = &mut self.pass;
        let depfile = pass.depfile.as_mut().map(|path| path.as_mut_os_string());
        let taken_out = [Some(&mut pass.main_file_name), pass.cuid.as_mut(), depfile];
        // Clang passes a name on unchanged as the value of these flags.
        let is_name = |position: usize| {
            let tag = pass.tags.get(position).copied().unwrap_or_default();
            tag.has(Meaning::MainFileName) || tag.has(Meaning::DepfileTarget)
        };
        taken_out.into_iter().flatten().all(restore)
            && self.words.iter_mut().enumerate().all(|(position, word)| match word {
                Word::Text(text) if is_name(position) => restore(text),
                Word::Text(text) | Word::Input(_, text) => is_real(text),
                Word::SideOutput(_, path) => is_real(path.as_os_str()),
                Word::Output(_) => true,
            })
    }
}

fn is_real(word: &OsStr) -> bool {
    !has_stand_in(word.as_encoded_bytes())
}

pub(crate) fn has_stand_in(text: &[u8]) -> bool {
    text.windows(STAND_IN.len()).any(|part| part == STAND_IN.as_bytes())
}
