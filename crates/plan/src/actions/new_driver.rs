//! Actions in the new driver: each source's device results are embedded by its host pass.

use offcc_options::{FileType, Phase, Sides};

use super::{ActionId, Actions, Operation, Place};
use crate::offloading::OffloadKind;

/// Returns the inputs of the host link.
pub(super) fn build(actions: &mut Actions<'_>) -> Vec<ActionId> {
    let mut linker_inputs = Vec::new();
    for (source, file_type, phases) in actions.pipelines() {
        let result = actions.add_packaged_pipeline(source, file_type, &phases);
        if phases.last() != Some(&Phase::Link) || actions[result].output == FileType::Nothing {
            actions.roots.push(result);
        } else if !actions.device_only() {
            linker_inputs.push(result);
        }
    }
    linker_inputs
}

impl Actions<'_> {
    fn add_packaged_pipeline(
        &mut self,
        source: usize,
        file_type: FileType,
        phases: &[Phase],
    ) -> ActionId {
        let invocation = self.offloading.invocation;
        let kind = self.offloading.kind;
        let kind = kind.filter(|kind| kind.covers(file_type) || file_type == FileType::Object);
        let has_devices = invocation.sides != Sides::HostOnly && file_type.preprocessed().is_some();
        let fork = invocation.last_phase().min(Phase::Compile);
        let forks = has_devices && phases.contains(&fork);

        // Clang prints no kind for what only a static library consumes.
        let archived = invocation.static_library && invocation.last_phase() == Phase::Link;
        let last_place = self.host_place(kind.filter(|_| !archived));
        let mut place = if forks { self.host_place(kind) } else { last_place.clone() };
        if forks && self.device_only() && self.reads_host_bitcode() {
            // And it names an OpenMP host pass that only devices consume after the last of them.
            place.target.arch = self.offloading.targets.last().and_then(|last| last.arch.clone());
        }

        let mut host = self.add_input(source, place.clone());
        for &phase in phases {
            host = self.advance_in(place.clone(), host, phase);
            if forks && phase == fork {
                host = self.add_devices(host, kind, phases);
                place = last_place.clone();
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

    /// Returns what stands in the place of `host` from here on.
    fn add_devices(
        &mut self,
        host: ActionId,
        kind: Option<OffloadKind>,
        phases: &[Phase],
    ) -> ActionId {
        let places = kind.map(|kind| self.device_places(kind)).unwrap_or_default();
        let devices: Vec<_> =
            places.into_iter().map(|place| self.add_device(host, place, phases)).collect();
        if self.device_only() {
            let results = match self.bundles_for_user(&devices) {
                true if devices.is_empty() => return host,
                true => vec![self.combine(&devices)],
                false => devices,
            };
            let place = self[*results.first().unwrap_or(&host)].place.clone();
            return self.add(Operation::Offload, results, FileType::Nothing, place);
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

    fn add_device(&mut self, host: ActionId, place: Place, phases: &[Phase]) -> ActionId {
        let mut device = self.add_input(self[host].source, place.clone());
        for &phase in phases {
            device = self.advance(device, phase);
            if phase == Phase::Compile && self.reads_host_bitcode() {
                let inputs = vec![host, device];
                device = self.add(Operation::Offload, inputs, FileType::Bitcode, place.clone());
            }
        }
        let linkable = matches!(self[device].output, FileType::Object | FileType::LtoBitcode);
        let wrapper_links = self.offloading.dialect.hip_links_per_file
            && (!self.device_only() || self.offloading.invocation.hip_relocatable);
        if linkable && self.is_whole_hip() && !wrapper_links {
            device = self.add_after(device, Operation::Link, FileType::Image);
        }
        device
    }

    /// HIP without RDC.
    fn is_whole_hip(&self) -> bool {
        self.offloading.is(OffloadKind::Hip) && !self.offloading.invocation.rdc
    }

    fn bundles_for_user(&self, devices: &[ActionId]) -> bool {
        let linked = devices.iter().all(|&device| self[device].output == FileType::Image);
        match self.offloading.invocation.bundle_output {
            Some(false) => false,
            Some(true) if self.offloading.dialect.bundles_any_device_output => true,
            _ => self.is_whole_hip() && linked,
        }
    }

    /// Makes one file of all architectures' results.
    fn combine(&mut self, devices: &[ActionId]) -> ActionId {
        let offloading = self.offloading;
        let whole_cuda = offloading.is(OffloadKind::Cuda) && !offloading.invocation.rdc;
        let mut images = Vec::new();
        for &device in devices {
            let mut parts = vec![device];
            if whole_cuda && self[device].output == FileType::Object {
                // The fat binary may hold the PTX as well.
                parts.extend(&self[device].inputs);
            }
            let (output, place) = (self[device].output, self[device].place.clone());
            images.push(self.add(Operation::Offload, parts, output, place));
        }
        let mut place = self.without_arch(devices[0]);
        if whole_cuda {
            self.add_fat_binary(images, FileType::CudaFatbin)
        } else if !self.is_whole_hip() {
            place.target.triple.clone_from(&offloading.host_triple);
            self.add(Operation::Package, images, FileType::Image, place)
        } else if offloading.dialect.hip_links_per_file && !self.device_only() {
            let package = self.add(Operation::Package, images, FileType::Image, place);
            self.add_after(package, Operation::LinkWrapper, FileType::HipFatbin)
        } else {
            self.add_fat_binary(images, FileType::HipFatbin)
        }
    }
}
