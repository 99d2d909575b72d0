//! The arguments for `clang -###` with stand-ins for the file names. All the sources of a project
//! that have the same flags can then share one cached answer.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::argument::Argument;
use crate::selection::is_handled_by_offcc;
use crate::table::Meaning;
use crate::{FileType, Invocation, Phase};

/// Every stand-in name contains this text.
pub const STAND_IN: &str = "offcc-stand-in";

pub struct StandIns {
    pub query: Vec<OsString>,
    /// The stand-in for the source. The caller must create it, since Clang checks that it exists.
    pub source: PathBuf,
    /// Each stand-in that may appear in Clang's commands, and the real name to put back.
    pub names: Vec<(OsString, OsString)>,
}

impl Invocation {
    /// `None` unless the command compiles one source, and Clang would repeat its names unchanged.
    pub fn with_stand_ins(&self, folder: &Path) -> Option<StandIns> {
        let [input] = &self.inputs[..] else { return None };
        let real = Path::new(&input.name);
        let compiles = matches!(self.last_phase(), Phase::Assemble | Phase::Backend);
        if !compiles || self.output.is_none() || input.file_type == FileType::Object {
            return None;
        }
        let source = folder.join(STAND_IN).with_extension(real.extension()?);
        let mut names = vec![(source.file_name()?.into(), real.file_name()?.into())];
        let mut query = Vec::new();
        for argument in self.arguments.iter().filter(|it| !is_handled_by_offcc(it.meaning)) {
            match argument.meaning {
                Meaning::File => query.push(source.clone().into()),
                Meaning::StaticLibrary => return None,
                Meaning::Output
                | Meaning::DependencyFile
                | Meaning::DependencyTarget
                | Meaning::Cuid => query.extend(replace_value(argument, &mut names)?),
                _ => query.extend_from_slice(&argument.words),
            }
        }
        Some(StandIns { query, source, names })
    }
}

/// The words of `argument` with a stand-in for its value, which is added to `names`. `None` if
/// Clang would not repeat the real value unchanged.
fn replace_value(
    argument: &Argument,
    names: &mut Vec<(OsString, OsString)>,
) -> Option<Vec<OsString>> {
    let (real, stand_in) = (argument.value(), format!("{STAND_IN}-{}", names.len()));
    // Clang escapes these characters in depfile targets.
    let is_quoted = real.as_encoded_bytes().iter().any(|byte| b" \t$#".contains(byte));
    if is_quoted || real.is_empty() || real == "-" {
        return None;
    }
    if argument.meaning == Meaning::Output {
        // Clang warns about a joined `-oFILE` that looks like a misspelt flag: `-offload-arch`.
        if argument.name() == "-o" && argument.words.len() == 1 {
            return None;
        }
        // Clang takes a leading dot for the start of an extension, but `Path` does not.
        let name = real.as_encoded_bytes().rsplit(|byte| *byte == b'/').next()?;
        if name.is_empty() || name.starts_with(b".") {
            return None;
        }
        let output = Path::new(real);
        names.push((format!("{stand_in}.d").into(), output.with_extension("d").into()));
    }
    names.push((stand_in.clone().into(), real.into()));
    Some(match argument.words.len() {
        1 => vec![[argument.name(), stand_in.as_ref()].join(OsStr::new(""))],
        _ => vec![argument.name().into(), stand_in.into()],
    })
}
