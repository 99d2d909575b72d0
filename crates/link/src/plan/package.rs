//! Puts the linked images of one kind into the container that their runtime loads.

use std::ffi::OsString;

use anyhow::{Context, Result};
use offcc_job::{Arg, ArtifactId, Command, Job, Role, Subject};
use offcc_toolchain::jobs;

use super::Planner;

use crate::scan::Kind;
use crate::select::Group;

pub(super) fn extension(kind: Kind) -> &'static str {
    match kind {
        Kind::Cuda => ".fatbin",
        Kind::Hip => ".hipfb",
        Kind::OpenMp => ".offload",
    }
}

impl Planner<'_, '_> {
    /// `images` has one image for each group. Returns how many went into `output`.
    pub(super) fn package(
        &mut self,
        kind: Kind,
        images: &[ArtifactId],
        output: ArtifactId,
    ) -> Result<usize> {
        let groups = self.link.selection.groups.iter().zip(images.iter().copied());
        let mut images: Vec<_> = groups.filter(|(group, _)| group.kinds.contains(&kind)).collect();
        if kind == Kind::Hip {
            // Sort by the ID's text, as Clang does: `xnack+` comes before `xnack-`.
            images.sort_by_cached_key(|(group, _)| group.target.id.to_string());
        }
        // Clang's driver puts the images in ascending order, and `clang-linker-wrapper` in
        // descending order.
        if !images.iter().all(|(group, _)| group.is_from_old_driver()) {
            images.reverse();
        }
        let job = match kind {
            Kind::Cuda => self.fatbinary(&images, output)?,
            Kind::Hip => self.bundler(&images, output),
            Kind::OpenMp => self.packager(&images, output),
        };
        self.plan.add_job(job);
        Ok(images.len())
    }

    fn fatbinary(&self, images: &[(&Group, ArtifactId)], output: ArtifactId) -> Result<Job> {
        let tools = self.link.nvidia.iter().flatten().next();
        let tools = tools.context("CUDA code must be built for NVPTX")?;
        let mut args = vec![Arg::text("-64"), Arg::text("--create"), Arg::Writes(output)];
        for (group, image) in images {
            let sm = group.target.id.processor().trim_start_matches("sm_");
            args.push(Arg::prefixed(
                format!("--image3=kind=elf,sm={sm},file="),
                Arg::Reads(*image),
            ));
        }
        let command = Command::new(tools.nvlink.with_file_name("fatbinary"), args);
        Ok(jobs::tool(Subject::new(Role::Packaging, "fatbinary"), command))
    }

    fn bundler(&self, images: &[(&Group, ArtifactId)], output: ArtifactId) -> Job {
        let link_tools = self.link.link_tools;
        let kind = if images.iter().all(|(group, _)| group.is_from_old_driver()) {
            "hipv4"
        } else {
            "hip"
        };
        let environment = if link_tools.is_clang_19 { "" } else { "-gnu" };
        let mut targets = format!("-targets=host-x86_64-unknown-linux{environment}");
        for (group, _) in images {
            targets += &format!(",{kind}-{}--{}", group.target.triple, group.target.id);
        }
        let fixed = ["bundler", "-type=o", "-bundle-align=4096", &targets, "-input=/dev/null"];
        let mut args = Vec::from(fixed.map(Arg::text));
        args.extend(images.iter().map(|(_, image)| Arg::prefixed("-input=", Arg::Reads(*image))));
        args.push(Arg::prefixed("-output=", Arg::Writes(output)));
        args.extend(link_tools.flags.compression.iter().map(Arg::text));
        jobs::own_tool(
            Subject::new(Role::Packaging, "bundler"),
            Command::new(self.link.offcc, args),
        )
    }

    fn packager(&self, images: &[(&Group, ArtifactId)], output: ArtifactId) -> Job {
        let mut args = vec![Arg::text("packager"), Arg::text("-o"), Arg::Writes(output)];
        for (Group { target, .. }, image) in images {
            let keys =
                format!("--image=kind=openmp,triple={},arch={},file=", target.triple, target.id);
            args.push(Arg::prefixed(OsString::from(keys), Arg::Reads(*image)));
        }
        jobs::own_tool(
            Subject::new(Role::Packaging, "packager"),
            Command::new(self.link.offcc, args),
        )
    }
}
