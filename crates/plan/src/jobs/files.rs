//! Turns the files of steps into artifacts, and into the arguments that name them.

use std::path::Path;

use offcc_cc1::Meaning;
use offcc_job::{Arg, Artifact, ArtifactId};
use offcc_toolchain::{Tool, ToolCommand, Word};

use super::Planner;
use crate::Unplanned;
use crate::steps::{File, Name};

impl Planner<'_> {
    /// The tool's arguments, with `inputs` and `outputs` in place of its placeholders.
    pub(super) fn substitute_files(
        &mut self,
        command: &ToolCommand,
        inputs: Vec<Arg>,
        outputs: Vec<Arg>,
    ) -> Result<Vec<Arg>, Unplanned> {
        let (mut inputs, mut outputs) = (inputs.into_iter(), outputs.into_iter());
        let args = command.words.iter().enumerate().map(|(position, word)| match word {
            Word::Input(prefix, suffix) => {
                Some(Arg::Joined(vec![Arg::text(prefix), inputs.next()?, Arg::text(suffix)]))
            }
            Word::Output(prefix) => Some(Arg::prefixed(prefix, outputs.next()?)),
            _ => Some(self.fixed_arg(command, position)),
        });
        let args: Option<Vec<_>> = args.collect();
        args.filter(|_| inputs.len() + outputs.len() == 0).ok_or_else(|| {
            Unplanned(format!("the files that this Clang gives to '{}'", command.program.display()))
        })
    }

    /// The argument for the word at `position`, which must not be a placeholder.
    pub(super) fn fixed_arg(&mut self, command: &ToolCommand, position: usize) -> Arg {
        let tags = &command.pass.tags;
        let is_appended_to = || {
            tags.get(position).is_some_and(|tag| tag.has(Meaning::StatsFile))
                && tags.iter().any(|tag| tag.has(Meaning::AppendsStats))
        };
        match &command.words[position] {
            // Clang appends to this file. Publishing it as an artifact would overwrite it.
            Word::SideOutput(prefix, path) if is_appended_to() => {
                Arg::prefixed(prefix, Arg::text(path))
            }
            Word::SideOutput(prefix, path) => {
                Arg::prefixed(prefix, Arg::Writes(self.add_output(path)))
            }
            Word::Text(text) => Arg::text(text),
            Word::Input(..) | Word::Output(_) => unreachable!("the caller replaces placeholders"),
        }
    }

    pub(super) fn read(&mut self, file: File) -> Arg {
        let File::Input(source) = file else { return Arg::Reads(self.artifacts[&file]) };
        let input = &self.offloading.invocation.inputs[source];
        let name = &input.name;
        if input.is_stdin() {
            return Arg::text(name);
        }
        let add = || self.plan.add_artifact(Artifact::Input(name.into()));
        Arg::Reads(*self.artifacts.entry(file).or_insert_with(add))
    }

    pub(super) fn write(&mut self, position: usize, output: usize) -> Arg {
        let (step, file) = (&self.steps.all[position], File::Made { step: position, output });
        // Linkers name what they save after their output.
        let saves_temps = self.offloading.invocation.save_temps.is_some();
        let in_place = saves_temps && matches!(step.tool, Tool::DeviceLinker | Tool::LinkWrapper);
        let id = match &step.outputs[output] {
            Name::Temporary { stem, suffix } => {
                // The bundle of this object and its device code gets the plain name.
                let is_bundled_later = !step.bound.is_device()
                    && self.bundled_sources.contains(&self.steps.action_of(step).source);
                let side = if is_bundled_later { "-host" } else { "" };
                self.add_temporary(&format!("{}{side}", stem.display()), suffix)
            }
            // Sources with the same name would share these files, and the link would get one twice.
            Name::Saved(path) if self.saved.get(path.as_path()) != Some(&file) => {
                self.plan.add_temporary(path.file_name().unwrap_or_default())
            }
            Name::Saved(path) | Name::Final(path) if in_place && path != Path::new("-") => {
                self.plan.add_artifact(Artifact::OutputInPlace(path.clone()))
            }
            Name::Saved(path) | Name::Final(path) => self.add_output(path),
            Name::Nothing => unreachable!("only a compiler pass writes nothing"),
        };
        self.artifacts.insert(file, id);
        Arg::Writes(id)
    }

    /// Adds a temporary whose name, unlike that from `Plan::add_temporary`, does not depend on the
    /// other jobs. The name ends up in debug cubins and in archives' member names.
    pub(super) fn add_temporary(&mut self, stem: &str, suffix: &str) -> ArtifactId {
        const LONGEST_STEM: usize = 100;
        // Tools split their arguments at commas and `=`.
        let plain =
            |it: char| if it.is_ascii_alphanumeric() || ".-+".contains(it) { it } else { '_' };
        let stem: String = stem.chars().map(plain).take(LONGEST_STEM).collect();
        let uses = self.temporary_names.entry(format!("{stem}.{suffix}")).or_default();
        *uses += 1;
        let may_collide = stem.split_once('-').is_some_and(|it| it.0.parse::<usize>().is_ok());
        let number = if *uses > 1 || may_collide { format!("~{uses}") } else { String::new() };
        let name = format!("{stem}{number}.{suffix}").into();
        self.plan.add_artifact(Artifact::Temporary { name })
    }

    pub(super) fn add_output(&mut self, path: &Path) -> ArtifactId {
        let is_stdout = path == Path::new("-");
        self.plan.add_artifact(if is_stdout {
            Artifact::Stdout
        } else {
            Artifact::Output(path.into())
        })
    }
}
