//! The question about settings with stand-ins for its names, so that a project's files share it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::argument::Argument;
use crate::selection::is_ours;
use crate::table::Meaning;
use crate::{FileType, Invocation, Phase};

/// Each stand-in has this in it.
pub const STAND_IN: &str = "offcc-stand-in";

pub struct StandIns {
    pub query: Vec<OsString>,
    /// The source in the query. Clang wants it to exist.
    pub source: PathBuf,
    /// Each word that Clang may repeat, and the real one.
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
        for argument in self.arguments.iter().filter(|it| !is_ours(it.meaning)) {
            match argument.meaning {
                Meaning::File => query.push(source.clone().into()),
                Meaning::StaticLibrary => return None,
                Meaning::Output
                | Meaning::DependencyFile
                | Meaning::DependencyTarget
                | Meaning::Cuid => query.extend(disguise(argument, &mut names)?),
                _ => query.extend_from_slice(&argument.words),
            }
        }
        Some(StandIns { query, source, names })
    }
}

fn disguise(argument: &Argument, names: &mut Vec<(OsString, OsString)>) -> Option<Vec<OsString>> {
    let (real, stand_in) = (argument.value(), format!("{STAND_IN}-{}", names.len()));
    // Clang quotes these for make.
    let is_quoted = real.as_encoded_bytes().iter().any(|byte| b" \t$#".contains(byte));
    if is_quoted || real.is_empty() || real == "-" {
        return None;
    }
    if argument.meaning == Meaning::Output {
        // Clang warns if that looks like a misspelt `--offload-arch`, say.
        (argument.name() != "-o" || argument.words.len() > 1).then_some(())?;
        // Clang takes a leading dot for the start of an extension.
        let name = real.as_encoded_bytes().rsplit(|byte| *byte == b'/').next()?;
        let output = name.first().is_some_and(|it| *it != b'.').then_some(Path::new(real))?;
        names.push((format!("{stand_in}.d").into(), output.with_extension("d").into()));
    }
    names.push((stand_in.clone().into(), real.into()));
    Some(match argument.words.len() {
        1 => vec![[argument.name(), stand_in.as_ref()].join(OsStr::new(""))],
        _ => vec![argument.name().into(), stand_in.into()],
    })
}
