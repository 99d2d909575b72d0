//! Gives each pass a depfile of its own, and merges them into the one that the user asked for.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use offcc_job::{Arg, ArtifactId, Role, Subject};
use offcc_toolchain::ToolCommand;

use super::Planner;
use crate::actions::Operation;
use crate::steps::Step;

/// For each depfile that the user asked for, the passes' depfiles, in the order of the plan.
pub(super) type Depfiles = BTreeMap<PathBuf, Vec<PassDepfile>>;

pub(super) struct PassDepfile {
    is_device: bool,
    pub(super) file: ArtifactId,
    /// The flags of `merge-depfiles` that add the pass's device libraries to it.
    additions: Vec<Arg>,
}

impl Planner<'_> {
    /// The pass's own depfile, if the user asked for one.
    pub(super) fn add_depfile(&mut self, step: &Step, command: &ToolCommand) -> Option<ArtifactId> {
        let path = self.depfile_path(step, command)?;
        let own = self.plan.add_temporary("pass.d");
        let (is_device, additions) = (step.bound.is_device(), self.named_libraries(command));
        self.depfiles.entry(path).or_default().push(PassDepfile {
            is_device,
            file: own,
            additions,
        });
        Some(own)
    }

    /// Clang lists no bitcode that it links in. This adds the files that a flag names; the others
    /// belong to the toolchain, as the compiler does.
    fn named_libraries(&self, command: &ToolCommand) -> Vec<Arg> {
        let is_named = |library: &&Path| {
            self.offloading.invocation.words().any(|word| {
                let after_flag = word.as_bytes().splitn(2, |&byte| byte == b'=').last();
                let values = [word, OsStr::from_bytes(after_flag.unwrap_or_default())];
                let mut values = values.into_iter().filter(|it| !it.is_empty()).map(Path::new);
                values.any(|value| library.ends_with(value))
            })
        };
        let linked = ["-mlink-builtin-bitcode", "-mlink-bitcode-file"];
        let linked = linked.into_iter().flat_map(|flag| command.values_of(flag));
        let named = linked.map(|(_, library)| Path::new(library)).filter(is_named);
        let mut args = Vec::from_iter(named.flat_map(|it| [Arg::text("--add"), Arg::text(it)]));
        if !args.is_empty() {
            args.extend(
                ["-MP", "-MV"].into_iter().filter(|it| command.has_flag(it)).map(Arg::text),
            );
        }
        args
    }

    /// The user's depfile for this pass. `clang -###` names none for HIP's device passes, so the
    /// path is then derived from the flags.
    fn depfile_path(&self, step: &Step, command: &ToolCommand) -> Option<PathBuf> {
        let invocation = self.offloading.invocation;
        let (named, output) = (invocation.dependency_file.clone(), invocation.output.as_deref());
        if step.starts_with != Operation::Preprocess {
            None
        } else if invocation.only_dependencies() {
            named.or_else(|| Some(output.unwrap_or(Path::new("-")).into()))
        } else if invocation.writes_dependencies && command.pass.depfile.is_none() {
            let source = Path::new(&invocation.inputs[self.steps.action_of(step).source].name);
            named
                .or_else(|| Some(output.or(source.file_name().map(Path::new))?.with_extension("d")))
        } else {
            command.pass.depfile.clone()
        }
    }

    pub(super) fn merge_depfiles(&mut self) {
        for (path, mut parts) in std::mem::take(&mut self.depfiles) {
            // With the host's list first, the file starts as Clang's does.
            parts.sort_by_key(|part| part.is_device);
            // A preamble changes the order in which a compile meets its headers.
            let mut args = Vec::new();
            if !self.offloading.invocation.only_dependencies() {
                args.push(Arg::text("--sort"));
            }
            args.extend([Arg::text("-o"), Arg::Writes(self.add_output(&path))]);
            for part in parts {
                args.push(Arg::Reads(part.file));
                args.extend(part.additions);
            }
            let step = format!("writing the dependencies to {}", path.display());
            let subject = Subject::new(Role::Packaging, step);
            self.plan.add_job(self.own_job(subject, "merge-depfiles", args));
        }
    }
}
