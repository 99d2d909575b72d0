//! Actions in the old driver: the devices go through the phases beside the host.
//!
//! Fully compiled device code goes into a fat binary that the host pass embeds. Other HIP device
//! outputs are bundled with the host's output, and unbundled when that file is an input.

use std::path::Path;

use offcc_options::{FileType, Phase, Sides};

use super::{ActionId, Actions, BoundTarget, Operation};
use crate::offload_kind::OffloadKind;

/// Returns the inputs of the host link.
pub(super) fn build(actions: &mut Actions<'_>) -> Vec<ActionId> {
    let device_links = vec![Vec::new(); actions.offloading.targets.len()];
    let mut builder = Builder { actions, host_links: Vec::new(), device_links, offloaded: false };
    for (source, file_type, phases) in builder.actions.pipelines() {
        builder.add_pipeline(source, file_type, &phases);
    }
    builder.add_device_link();
    builder.host_links
}

struct Builder<'a, 'b> {
    actions: &'a mut Actions<'b>,
    host_links: Vec<ActionId>,
    /// For each target, the inputs of HIP's device link.
    device_links: Vec<Vec<ActionId>>,
    /// Whether the latest input had a device side.
    offloaded: bool,
}

/// The latest host and device actions of one input.
struct Pipeline {
    /// `None` once the host's result is linked or not wanted.
    host: Option<ActionId>,
    /// An unbundled input stands for every target, so each action's target is kept beside it.
    devices: Vec<(BoundTarget, ActionId)>,
}

impl Builder<'_, '_> {
    fn add_pipeline(&mut self, source: usize, file_type: FileType, phases: &[Phase]) {
        let mut pipeline = self.start(source, file_type);
        for &phase in phases {
            let Some(host) = pipeline.host else { break };
            if self.actions[host].output == FileType::Nothing {
                break;
            }
            if !pipeline.devices.is_empty() {
                match self.actions.offloading.kind {
                    Some(OffloadKind::Hip) => self.advance_hip(&mut pipeline, phase, phases),
                    _ => self.advance_cuda(&mut pipeline, phase, phases),
                }
            }
            if phase != Phase::Link {
                pipeline.host = pipeline.host.map(|host| self.actions.advance(host, phase));
            } else if let Some(host) = pipeline.host.take().filter(|_| !self.actions.device_only())
            {
                self.host_links.push(host);
            }
        }
        self.finish(pipeline);
    }

    fn start(&mut self, source: usize, file_type: FileType) -> Pipeline {
        let offloading = self.actions.offloading;
        let input = &offloading.invocation.inputs[source];
        let is_source = file_type.preprocessed().is_some();
        let may_be_bundle = offloading.is(OffloadKind::Hip) && input.is_file && !is_source;
        let is_object =
            Path::new(&input.name).extension().is_some_and(|it| it == "o" || it == "obj");
        let unbundles = may_be_bundle
            && (file_type != FileType::Object || (offloading.invocation.rdc && is_object));
        // Clang prints a linker input that it does not unbundle with the kind of the input before.
        if unbundles || !may_be_bundle {
            let covered = offloading.kind.is_some_and(|kind| kind.covers(file_type));
            self.offloaded = unbundles || (is_source && covered);
        }
        let wrapped = offloading.links_in_wrapper()
            && offloading.invocation.last_phase() == Phase::Link
            && offloading
                .kind
                .is_some_and(|kind| kind.covers(file_type) || file_type == FileType::Object);
        let kind = offloading.kind.filter(|_| self.offloaded || wrapped);

        let host_kind = kind.filter(|_| !self.actions.device_only());
        let mut host = self.actions.add_input(source, self.actions.host_target(host_kind));
        let bound_targets = kind.map(|kind| self.actions.device_targets(kind)).unwrap_or_default();
        let mut devices = Vec::new();
        if unbundles {
            host = self.actions.add_after(host, Operation::Unbundle, file_type);
            devices.extend(bound_targets.into_iter().map(|bound| (bound, host)));
        } else if is_source && offloading.invocation.sides != Sides::HostOnly {
            let inputs = bound_targets
                .into_iter()
                .map(|bound| (bound.clone(), self.actions.add_input(source, bound)));
            devices.extend(inputs);
        }
        Pipeline { host: Some(host), devices }
    }

    fn advance_devices(&mut self, pipeline: &mut Pipeline, phase: Phase) {
        for (bound, device) in &mut pipeline.devices {
            *device = self.actions.advance_in(bound.clone(), *device, phase);
        }
    }

    /// When the host reaches its back end, CUDA's devices go through all their remaining phases.
    fn advance_cuda(&mut self, pipeline: &mut Pipeline, phase: Phase, phases: &[Phase]) {
        let device_only = self.actions.device_only();
        if !device_only && phase != Phase::Backend {
            if phase < Phase::Backend {
                self.advance_devices(pipeline, phase);
            }
            return;
        }
        for &later in phases.iter().filter(|&&later| later >= phase) {
            self.advance_devices(pipeline, later);
        }
        if device_only {
            pipeline.host = None;
        } else if self.actions[pipeline.devices[0].1].operation == Operation::Assemble {
            let mut images = Vec::new();
            for (_, cubin) in pipeline.devices.drain(..) {
                let ptx = self.actions[cubin].inputs[0];
                images.extend([cubin, ptx].map(|image| self.actions.export(image)));
            }
            let fat_binary = self.actions.add_fat_binary(images, FileType::CudaFatbin);
            pipeline.host = pipeline.host.map(|host| self.actions.attach(host, &[fat_binary]));
        }
    }

    fn advance_hip(&mut self, pipeline: &mut Pipeline, phase: Phase, phases: &[Phase]) {
        let invocation = self.actions.offloading.invocation;
        let device_only = self.actions.device_only();
        let links = !invocation.hip_relocatable;
        let makes_objects = !invocation.emit_llvm && invocation.last_phase() > Phase::Backend;
        if phase == Phase::Backend && !invocation.rdc && makes_objects && links {
            return self.link_hip_without_rdc(pipeline);
        }
        if phase == Phase::Link {
            for (inputs, (_, device)) in
                self.device_links.iter_mut().zip(pipeline.devices.drain(..))
            {
                inputs.push(device);
            }
            return;
        }
        self.advance_devices(pipeline, phase);
        let is_last = phases.last() == Some(&phase);
        if device_only && is_last && invocation.bundle_output == Some(true) {
            let images = self.export_devices(pipeline);
            let output = self.actions[images[images.len() - 1]].output;
            let bound = self.all_targets(images[0]);
            let bundle = self.actions.add(Operation::Bundle, images, output, bound.clone());
            pipeline.devices.push((bound, bundle));
        }
        if device_only && (is_last || (!links && phase == Phase::Assemble)) {
            pipeline.host = None;
        }
    }

    /// Without RDC, each source's device code is linked on its own.
    fn link_hip_without_rdc(&mut self, pipeline: &mut Pipeline) {
        let invocation = self.actions.offloading.invocation;
        if !invocation.offload_lto {
            self.advance_devices(pipeline, Phase::Backend);
            self.advance_devices(pipeline, Phase::Assemble);
        }
        for (_, device) in &mut pipeline.devices {
            let image = self.actions.add_after(*device, Operation::Link, FileType::Image);
            *device = self.actions.export(image);
        }
        let device_only = self.actions.device_only();
        if device_only {
            pipeline.host = None;
        }
        if device_only && invocation.bundle_output == Some(false) {
            return;
        }
        let images: Vec<_> = pipeline.devices.drain(..).map(|(_, image)| image).collect();
        if let Some(host) = pipeline.host {
            let fat_binary = self.actions.add_fat_binary(images, FileType::HipFatbin);
            pipeline.host = Some(self.actions.attach(host, &[fat_binary]));
        } else {
            let bound = self.all_targets(images[0]);
            let fat_binary =
                self.actions.add(Operation::Link, images, FileType::HipFatbin, bound.clone());
            pipeline.devices.push((bound, fat_binary));
        }
    }

    /// Clang prints an empty architecture for a device-only output that holds all of them.
    fn all_targets(&self, device: ActionId) -> BoundTarget {
        let mut bound = self.actions[device].bound.clone();
        bound.target.arch = Some(String::new());
        bound
    }

    fn export_devices(&mut self, pipeline: &mut Pipeline) -> Vec<ActionId> {
        pipeline.devices.drain(..).map(|(_, device)| self.actions.export(device)).collect()
    }

    fn finish(&mut self, mut pipeline: Pipeline) {
        let mut results = self.export_devices(&mut pipeline);
        let bundles = self.actions.offloading.is(OffloadKind::Hip) && !results.is_empty();
        match pipeline.host {
            Some(host) if bundles && self.actions[host].output != FileType::Nothing => {
                let (output, bound) = (self.actions[host].output, self.actions[host].bound.clone());
                results.push(host);
                let bundle = self.actions.add(Operation::Bundle, results, output, bound);
                self.actions.roots.push(bundle);
            }
            host => self.actions.roots.extend(host.into_iter().chain(results)),
        }
    }

    /// HIP's link across files, which ends in a host object that holds the fat binary.
    fn add_device_link(&mut self) {
        let bound_targets = self.actions.device_targets(OffloadKind::Hip);
        let mut links = Vec::new();
        for (bound, inputs) in bound_targets.into_iter().zip(self.device_links.drain(..)) {
            if !inputs.is_empty() {
                links.push(self.actions.add(Operation::Link, inputs, FileType::Image, bound));
            }
        }
        let images: Vec<_> = links.iter().map(|&link| self.actions.export(link)).collect();
        let device_only = self.actions.device_only();
        if images.is_empty()
            || (device_only && self.actions.offloading.invocation.bundle_output == Some(false))
        {
            return self.actions.roots.extend(images);
        }
        let output = if device_only { FileType::HipFatbin } else { FileType::Object };
        let fat_binary = self.actions.add_fat_binary(images, output);
        let result = self.actions.export(fat_binary);
        if device_only {
            return self.actions.roots.push(result);
        }
        self.host_links.push(result);
        let unbundled =
            self.host_links.iter().filter(|&&id| self.actions[id].operation == Operation::Unbundle);
        let parts: Vec<_> = unbundled.copied().chain(links).chain([fat_binary]).collect();
        self.actions.before_host_link.extend(parts);
    }
}
