//! The registration object, and the host link or archive that takes it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use offcc_formats::elf::Elf;
use offcc_formats::{Region, bundle, h64};
use offcc_job::{Arg, Artifact, ArtifactId, Command, Job, Plan, Role, Subject};
use offcc_options::joined;

use super::{Planner, package};
use crate::host_line::{HostLine, Linker};
use crate::registration::{Embedded, Registration};
use crate::request::Request;
use crate::scan::{Kind, Object};

const HOST_LINK: &str = "linker command";

/// Whether it is the subject of the job that runs the host linker.
pub fn is_host_link(subject: &Subject) -> bool {
    *subject == Subject::new(Role::Link, HOST_LINK)
}

const ENTRY_SECTIONS: [&str; 4] = [
    "llvm_offload_entries",
    "cuda_offloading_entries",
    "hip_offloading_entries",
    "omp_offloading_entries",
];

/// The plan for inputs without device code: the host linker or archiver alone.
pub(crate) fn plain_link(request: &Request, line: &HostLine, linker: Linker) -> Plan {
    let mut plan = Plan::default();
    let args = host_args(&mut plan, request, line, linker);
    plan.add_job(host_job(request, linker, args));
    plan
}

/// The request's linker arguments, in the same positions, with the output marked as such.
fn host_args(plan: &mut Plan, request: &Request, line: &HostLine, linker: Linker) -> Vec<Arg> {
    let mut args: Vec<_> = request.linker_args.iter().map(Arg::text).collect();
    if let Some((at, path)) = &line.output {
        let output = plan.add_artifact(match linker {
            // Written in place, `ar` would add to an existing archive and not replace it.
            Linker::Archiver => Artifact::Output(path.clone()),
            _ => Artifact::OutputInPlace(path.clone()),
        });
        let arg = request.linker_args[*at].as_bytes();
        let flag = OsStr::from_bytes(&arg[..arg.len() - path.as_os_str().len()]);
        args[*at] = Arg::prefixed(flag, Arg::Writes(output));
    }
    args
}

fn host_job(request: &Request, linker: Linker, args: Vec<Arg>) -> Job {
    let name = request.linker.file_name().unwrap_or_default().as_bytes();
    let (step, program) = match linker {
        // Clang always names LLVM's, which is packaged apart from it.
        Linker::Archiver if name.starts_with(b"llvm-ar") => ("archiver command", "ar".into()),
        Linker::Archiver => ("archiver command", request.linker.clone()),
        _ => (HOST_LINK, request.linker.clone()),
    };
    Job::new(Subject::new(Role::Link, step), Command::new(program, args))
}

impl<'a> Planner<'_, 'a> {
    pub(super) fn link_host(&mut self, images: &[ArtifactId]) -> Result<()> {
        let link = self.link;
        let suffix = link.line.relocatable.then(|| self.section_suffix());
        let registration = Arg::Reads(self.register(images, suffix.as_deref())?);
        let mut args = host_args(&mut self.plan, link.request, link.line, link.linker);
        for object in &link.inputs.objects {
            if let Some((at, part)) = object.arg.zip(self.host_part(object)?) {
                args[at] = Arg::Reads(part);
            }
        }
        if link.linker == Linker::Archiver {
            args.push(registration);
        } else {
            // As with Clang, the registration object goes before the runtime libraries that it
            // calls.
            let at = link.line.output.as_ref().map_or(0, |(at, _)| at + 1);
            let forced = link
                .selection
                .forced
                .iter()
                .map(|it| joined("--undefined=", OsStr::from_bytes(it)));
            args.splice(at..at, forced.map(Arg::text).chain([registration]));
            args.extend(self.keep_entries());
            args.extend(suffix.map(|suffix| self.seal_entries(&suffix)).into_iter().flatten());
        }
        self.plan.add_job(host_job(link.request, link.linker, args));
        Ok(())
    }

    /// Packages the images and compiles the object that registers them.
    fn register(
        &mut self,
        images: &[ArtifactId],
        section_suffix: Option<&str>,
    ) -> Result<ArtifactId> {
        let (selection, link_tools) = (self.link.selection, self.link.link_tools);
        let kinds: BTreeSet<_> =
            selection.groups.iter().flat_map(|it| &it.kinds).copied().collect();
        let (mut packages, mut embedded) = (Vec::new(), Vec::new());
        for kind in kinds {
            let path = self.files.after_output(package::extension(kind));
            let package = self.plan.add_artifact(Artifact::OutputInPlace(path.clone()));
            embedded.push(Embedded {
                kind,
                path,
                image_count: self.package(kind, images, package)?,
            });
            packages.push(package);
        }
        let (objects, runtime_has_old_entries) = (&selection.used, link_tools.is_clang_19);
        let source =
            Registration { objects, runtime_has_old_entries, section_suffix }.source(&embedded)?;
        let path = self.files.after_output(".registration.c");
        let source = self.extract(path, source.into_bytes(), None);
        let object = self.intermediate(".registration.o");
        let target = format!("--target={}", link_tools.host_triple);
        let mut args =
            Vec::from(["--no-default-config", &target, "-fPIC", "-c", "-xc"].map(Arg::text));
        args.extend([Arg::Reads(source), Arg::text("-o"), Arg::Writes(object)]);
        let command = Command::new(&link_tools.clang, args);
        // `CCC_OVERRIDE_OPTIONS` is meant for the user's sources, and its flags may be invalid for
        // C.
        let unset_variables = &["CCC_OVERRIDE_OPTIONS"];
        let command = Command { implicit_inputs: packages, unset_variables, ..command };
        let subject = Subject::new(Role::Link, "compilation of the registration code");
        self.plan.add_job(Job::new(subject, command));
        Ok(object)
    }

    /// Extracts the host code of `object`, if the host linker cannot read the whole file or an
    /// archive must not keep its device code. The new file has the object's name, because `ar`
    /// names the member after it.
    fn host_part(&mut self, object: &Object<'a>) -> Result<Option<ArtifactId>> {
        let Some(at) = object.arg else { return Ok(None) };
        let name = object.path.file_name().unwrap_or_default();
        let path =
            || PathBuf::from_iter([&self.files.scratch, Path::new(&at.to_string()), name.as_ref()]);
        let host = object.contents.host;
        if object.contents.host_is_wrapped {
            return Ok(Some(self.extract(path(), host, Some(object))));
        }
        let is_linked = self.link.linker == Linker::Archiver
            && object.device_files().iter().any(|it| it.kind == Some(Kind::Hip));
        if !is_linked {
            return Ok(None);
        }
        let mut part = Vec::new();
        bundle::write_host_object(&mut part, &Elf::parse(Region::new(host))?)?;
        Ok(Some(self.extract(path(), part, Some(object))))
    }

    /// Keeps `--gc-sections` from dropping the offload entries. Only `__start_` and `__stop_`
    /// symbols refer to them, which lld does not count as a use.
    fn keep_entries(&self) -> Vec<Arg> {
        let is_needed = self.link.linker != Linker::Gnu || self.link.line.start_stop_gc;
        ["-z", "nostart-stop-gc"].into_iter().filter(|_| is_needed).map(Arg::text).collect()
    }

    /// A suffix for the entry sections of an `ld -r` link. It hashes the inputs, so that two such
    /// links can be part of one program.
    fn section_suffix(&self) -> String {
        let objects = self.link.selection.used.iter();
        format!("_{}", h64(objects.map(|object| h64(object.contents.host)).collect::<String>()))
    }

    /// A script for `ld -r` that hides the device code and the entries from later links.
    fn seal_entries(&mut self, suffix: &str) -> [Arg; 2] {
        let mut script = String::from("SECTIONS {\n");
        script += "  /DISCARD/ : { *(.llvm.offloading) *(__CLANG_OFFLOAD_BUNDLE__*) }\n";
        script.extend(ENTRY_SECTIONS.map(|name| format!("  {name}{suffix} 0 : {{ *({name}) }}\n")));
        let path = self.files.after_output(".lds");
        let script = self.extract(path, (script + "}\n").into_bytes(), None);
        [Arg::text("-T"), Arg::Reads(script)]
    }
}
