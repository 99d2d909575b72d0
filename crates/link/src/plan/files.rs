//! Names the intermediate files, which are temporary or, with `-save-temps`, kept.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use offcc_job::{Artifact, ArtifactId};

use super::Planner;
use crate::scan::Object;

/// A file whose contents are known before any job runs.
pub(crate) struct Extracted<'a> {
    pub(crate) path: PathBuf,
    pub(crate) contents: Cow<'a, [u8]>,
    /// The input that it came from, for messages.
    pub(crate) origin: Option<String>,
}

/// Allocates the paths of intermediate files. They cannot be the runner's temporaries, because the
/// registration code includes the images by path and is generated before any job runs.
pub(crate) struct Files<'a> {
    folder: PathBuf,
    pub(super) scratch: PathBuf,
    output_name: String,
    uses_of_name: HashMap<String, usize>,
    extracted: Vec<Extracted<'a>>,
}

impl<'a> Files<'a> {
    /// Files go to `saved_in` if that is given, else to `scratch`.
    pub(crate) fn new(scratch: &Path, saved_in: Option<&Path>, output: &Path) -> Self {
        Self {
            folder: saved_in.unwrap_or(scratch).to_owned(),
            scratch: scratch.to_owned(),
            output_name: output.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            uses_of_name: HashMap::new(),
            extracted: Vec::new(),
        }
    }

    pub(super) fn into_extracted(self) -> Vec<Extracted<'a>> {
        self.extracted
    }

    /// A new path whose name is the output's and then `suffix`.
    pub(super) fn after_output(&mut self, suffix: &str) -> PathBuf {
        self.unique(&self.output_name.clone(), suffix)
    }

    pub(super) fn after_object(&mut self, object: &Object, suffix: &str) -> PathBuf {
        self.unique(&object.path.file_stem().unwrap_or_default().to_string_lossy(), suffix)
    }

    /// Tools split arguments at commas and `=`, and read names that start with `-` or `@` as flags.
    fn unique(&mut self, stem: &str, suffix: &str) -> PathBuf {
        const LONGEST_PART: usize = 100;
        let plain = |text: &str| -> String {
            let is_plain = |it: char| it.is_ascii_alphanumeric() || ".-+:".contains(it);
            text.chars().map(|it| if is_plain(it) { it } else { '_' }).take(LONGEST_PART).collect()
        };
        let (stem, suffix) = (plain(stem.trim_start_matches('-')), plain(suffix));
        let uses = self.uses_of_name.entry(format!("{stem}{suffix}")).or_default();
        *uses += 1;
        let number = if *uses > 1 { format!("~{uses}") } else { String::new() };
        self.folder.join(format!("{stem}{number}{suffix}"))
    }
}

impl<'a> Planner<'_, 'a> {
    /// A file that a job writes.
    pub(super) fn intermediate(&mut self, suffix: &str) -> ArtifactId {
        let path = self.files.after_output(suffix);
        self.plan.add_artifact(Artifact::OutputInPlace(path))
    }

    pub(super) fn extract(
        &mut self,
        path: PathBuf,
        contents: impl Into<Cow<'a, [u8]>>,
        origin: Option<&Object>,
    ) -> ArtifactId {
        let origin = origin.map(|object| object.name.clone());
        self.files.extracted.push(Extracted {
            path: path.clone(),
            contents: contents.into(),
            origin,
        });
        self.plan.add_artifact(Artifact::Input(path))
    }
}
