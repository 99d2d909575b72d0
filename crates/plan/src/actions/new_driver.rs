//! Actions in the new driver: each source's device results are embedded by its host pass.

use offcc_options::{FileType, Phase, Sides};

use super::{ActionId, Actions, BoundTarget, Operation};
use crate::offload_kind::OffloadKind;

/// Returns the inputs of the host link.
pub(super) fn build(actions: &mut Actions<'_>) -> Vec<ActionId> {
    let mut linker_inputs = Vec::new();
    for (source, file_type, phases) in actions.pipelines() {
        let result = actions.add_pipeline(source, file_type, &phases);
        if phases.last() != Some(&Phase::Link) || actions[result].output == FileType::Nothing {
            actions.roots.push(result);
        } else if !actions.device_only() {
            linker_inputs.push(result);
        }
    }
    linker_inputs
}

impl Actions<'_> {
    fn add_pipeline(&mut self, source: usize, file_type: FileType, phases: &[Phase]) -> ActionId {
        let invocation = self.offloading.invocation;
        let kind = self.offloading.kind;
        let kind = kind.filter(|kind| kind.covers(file_type) || file_type == FileType::Object);
        let has_devices = invocation.sides != Sides::HostOnly && file_type.preprocessed().is_some();
        let fork = invocation.last_phase().min(Phase::Compile);
        let forks = has_devices && phases.contains(&fork);

        // Clang prints no kind for what only a static library consumes.
        let archived = invocation.static_library && invocation.last_phase() == Phase::Link;
        let last_bound = self.host_target(kind.filter(|_| !archived));
        let mut bound = if forks { self.host_target(kind) } else { last_bound.clone() };
        if forks && self.device_only() && self.reads_host_bitcode() {
            // Clang prints a host pass that only devices read with the last architecture.
            bound.target.arch = self.offloading.targets.last().and_then(|last| last.arch.clone());
        }

        let mut host = self.add_input(source, bound.clone());
        for &phase in phases {
            host = self.advance_in(bound.clone(), host, phase);
            if forks && phase == fork {
                host = self.add_devices(host, kind, phases);
                bound = last_bound.clone();
            }
            if self[host].output == FileType::Nothing {
                break;
            }
        }
        host
    }

    /// OpenMP's device passes learn from the host's bitcode what to emit.
    pub(crate) fn reads_host_bitcode(&self) -> bool {
        self.offloading.is(OffloadKind::OpenMp)
            && self.offloading.invocation.last_phase() > Phase::Compile
    }

    /// Adds the device actions of a source, and returns the action that replaces `host`.
    fn add_devices(
        &mut self,
        host: ActionId,
        kind: Option<OffloadKind>,
        phases: &[Phase],
    ) -> ActionId {
        let bound_targets = kind.map(|kind| self.device_targets(kind)).unwrap_or_default();
        let devices: Vec<_> =
            bound_targets.into_iter().map(|bound| self.add_device(host, bound, phases)).collect();
        if self.device_only() {
            let results = match self.bundles_for_user(&devices) {
                true if devices.is_empty() => return host,
                true => vec![self.combine(&devices)],
                false => devices,
            };
            let bound = self[*results.first().unwrap_or(&host)].bound.clone();
            return self.add(Operation::Offload, results, FileType::Nothing, bound);
        }
        if devices.is_empty() {
            host
        } else if self.offloading.invocation.last_phase() <= Phase::Compile {
            self.attach(host, &devices)
        } else {
            let combined = self.combine(&devices);
            self.attach(host, &[combined])
        }
    }

    fn add_device(&mut self, host: ActionId, bound: BoundTarget, phases: &[Phase]) -> ActionId {
        let mut device = self.add_input(self[host].source, bound.clone());
        for &phase in phases {
            device = self.advance(device, phase);
            if phase == Phase::Compile && self.reads_host_bitcode() {
                let inputs = vec![host, device];
                device = self.add(Operation::Offload, inputs, FileType::Bitcode, bound.clone());
            }
        }
        let linkable = matches!(self[device].output, FileType::Object | FileType::LtoBitcode);
        let wrapper_links = self.offloading.release.hip_links_per_file
            && (!self.device_only() || self.offloading.invocation.hip_relocatable);
        if linkable && self.is_hip_without_rdc() && !wrapper_links {
            device = self.add_after(device, Operation::Link, FileType::Image);
        }
        device
    }

    /// HIP without RDC.
    fn is_hip_without_rdc(&self) -> bool {
        self.offloading.is(OffloadKind::Hip) && !self.offloading.invocation.rdc
    }

    fn bundles_for_user(&self, devices: &[ActionId]) -> bool {
        let linked = devices.iter().all(|&device| self[device].output == FileType::Image);
        match self.offloading.invocation.bundle_output {
            Some(false) => false,
            Some(true) if self.offloading.release.bundles_any_device_output => true,
            _ => self.is_hip_without_rdc() && linked,
        }
    }

    /// Makes one file of all architectures' results.
    fn combine(&mut self, devices: &[ActionId]) -> ActionId {
        let offloading = self.offloading;
        let is_cuda_without_rdc = offloading.is(OffloadKind::Cuda) && !offloading.invocation.rdc;
        let mut images = Vec::new();
        for &device in devices {
            let mut parts = vec![device];
            if is_cuda_without_rdc && self[device].output == FileType::Object {
                // The fat binary may hold the PTX as well.
                parts.extend(&self[device].inputs);
            }
            let (output, bound) = (self[device].output, self[device].bound.clone());
            images.push(self.add(Operation::Offload, parts, output, bound));
        }
        let mut bound = self.without_arch(devices[0]);
        if is_cuda_without_rdc {
            self.add_fat_binary(images, FileType::CudaFatbin)
        } else if !self.is_hip_without_rdc() {
            bound.target.triple.clone_from(&offloading.host_triple);
            self.add(Operation::Package, images, FileType::Image, bound)
        } else if offloading.release.hip_links_per_file && !self.device_only() {
            let package = self.add(Operation::Package, images, FileType::Image, bound);
            self.add_after(package, Operation::LinkWrapper, FileType::HipFatbin)
        } else {
            self.add_fat_binary(images, FileType::HipFatbin)
        }
    }
}
