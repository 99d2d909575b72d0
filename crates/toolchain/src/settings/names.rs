//! Puts a command's real names in the place of their stand-ins.

use std::ffi::{OsStr, OsString};

use offcc_options::STAND_IN;

use super::{ToolCommand, Word};

/// Clang passes a name on unchanged after these.
const NAMING_FLAGS: [&str; 2] = ["-main-file-name", "-MT"];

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
        let mut follows_flag = false;
        let pass = &mut self.pass;
        let depfile = pass.depfile.as_mut().map(|path| path.as_mut_os_string());
        [Some(&mut pass.main_file_name), pass.cuid.as_mut(), depfile]
            .into_iter()
            .flatten()
            .all(restore)
            && self.words.iter_mut().all(|word| {
                let is_name = std::mem::take(&mut follows_flag);
                match word {
                    Word::Text(text) if is_name => restore(text),
                    Word::Text(text) => {
                        follows_flag = NAMING_FLAGS.iter().any(|flag| text == flag);
                        is_real(text)
                    }
                    Word::Input(_, suffix) => is_real(suffix),
                    Word::SideOutput(_, path) => is_real(path.as_os_str()),
                    Word::Output(_) => true,
                }
            })
    }
}

fn is_real(word: &OsStr) -> bool {
    !has_stand_in(word.as_encoded_bytes())
}

pub(crate) fn has_stand_in(text: &[u8]) -> bool {
    text.windows(STAND_IN.len()).any(|part| part == STAND_IN.as_bytes())
}
