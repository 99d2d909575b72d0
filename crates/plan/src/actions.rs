//! The action graph: what happens to each input, one phase at a time.

mod new_driver;
mod old_driver;
mod phases;
mod print;

use std::collections::HashSet;
use std::ops::Index;

use offcc_options::{FileType, Phase, Sides};

use crate::Offloading;
use crate::offload_kind::OffloadKind;
use crate::offloading::OffloadDriver;
use crate::targets::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ActionId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Input,
    Preprocess,
    Compile,
    Backend,
    Assemble,
    Link,
    Archive,
    LinkWrapper,
    Package,
    Bundle,
    Unbundle,
    /// Clang's `OffloadAction`. It exports device results, or makes one side depend on the other.
    /// In the second case, the host's action is the first input.
    Offload,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Host(Option<OffloadKind>),
    Device(OffloadKind),
}

/// The side, triple and architecture that an action is bound to when it is made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BoundTarget {
    pub(crate) side: Side,
    pub(crate) target: Target,
}

impl BoundTarget {
    pub(crate) fn is_device(&self) -> bool {
        matches!(self.side, Side::Device(_))
    }
}

#[derive(Debug)]
pub(crate) struct Action {
    pub(crate) operation: Operation,
    pub(crate) inputs: Vec<ActionId>,
    pub(crate) output: FileType,
    pub(crate) bound: BoundTarget,
    /// The position of the command's input that this action, or its first input, started from.
    pub(crate) source: usize,
}

/// Every action of a command.
#[derive(Debug)]
pub struct Actions<'a> {
    pub(crate) offloading: &'a Offloading<'a>,
    all: Vec<Action>,
    /// The actions whose results the user asked for.
    pub(crate) roots: Vec<ActionId>,
    /// The actions of HIP's `-fgpu-rdc` device link that feed a host link. `offcc link-wrapper`
    /// does their work.
    pub(crate) before_host_link: HashSet<ActionId>,
}

impl Index<ActionId> for Actions<'_> {
    type Output = Action;

    fn index(&self, id: ActionId) -> &Action {
        &self.all[id.0]
    }
}

impl<'a> Actions<'a> {
    pub fn build(offloading: &'a Offloading<'a>) -> Self {
        let mut actions = Self {
            offloading,
            all: Vec::new(),
            roots: Vec::new(),
            before_host_link: HashSet::new(),
        };
        let linker_inputs = match offloading.driver {
            OffloadDriver::Old => old_driver::build(&mut actions),
            OffloadDriver::New => new_driver::build(&mut actions),
        };
        if !linker_inputs.is_empty() {
            actions.add_host_link(linker_inputs);
        }
        actions
    }

    fn add_host_link(&mut self, inputs: Vec<ActionId>) {
        let offloading = self.offloading;
        let offloads = inputs.iter().any(|&id| self[id].bound.side != Side::Host(None));
        let (operation, kind) = if offloading.links_in_wrapper() {
            (Operation::LinkWrapper, offloading.kind)
        } else if offloading.invocation.static_library {
            (Operation::Archive, offloading.kind.filter(|_| offloads))
        } else {
            (Operation::Link, offloading.kind.filter(|_| offloads))
        };
        let link = self.add(operation, inputs, FileType::Image, self.host_target(kind));
        self.roots.push(link);
    }

    /// The positions of the inputs that have work to do, each with its phases.
    fn pipelines(&self) -> Vec<(usize, FileType, Vec<Phase>)> {
        let invocation = self.offloading.invocation;
        let inputs = invocation.inputs.iter().map(|input| input.file_type).enumerate();
        let pipelines = inputs.map(|(source, file_type)| {
            (source, file_type, file_type.phases(invocation.last_phase()))
        });
        pipelines.filter(|(_, _, phases)| !phases.is_empty()).collect()
    }

    fn device_only(&self) -> bool {
        self.offloading.invocation.sides == Sides::DeviceOnly
    }

    fn host_target(&self, kind: Option<OffloadKind>) -> BoundTarget {
        let target = Target { triple: self.offloading.host_triple.clone(), arch: None };
        BoundTarget { side: Side::Host(kind), target }
    }

    fn device_targets(&self, kind: OffloadKind) -> Vec<BoundTarget> {
        let bound =
            |target: &Target| BoundTarget { side: Side::Device(kind), target: target.clone() };
        self.offloading.targets.iter().map(bound).collect()
    }

    fn add_input(&mut self, source: usize, bound: BoundTarget) -> ActionId {
        let output = self.offloading.invocation.inputs[source].file_type;
        self.all.push(Action {
            operation: Operation::Input,
            inputs: vec![],
            output,
            bound,
            source,
        });
        ActionId(self.all.len() - 1)
    }

    fn add(
        &mut self,
        operation: Operation,
        inputs: Vec<ActionId>,
        output: FileType,
        bound: BoundTarget,
    ) -> ActionId {
        let source = inputs.first().map_or(0, |&first| self[first].source);
        self.all.push(Action { operation, inputs, output, bound, source });
        ActionId(self.all.len() - 1)
    }

    /// Adds an action that reads `input`, for the same target.
    fn add_after(&mut self, input: ActionId, operation: Operation, output: FileType) -> ActionId {
        self.add(operation, vec![input], output, self[input].bound.clone())
    }

    /// Wraps a device action in an offload action, which exports it to the host or to the user.
    fn export(&mut self, device: ActionId) -> ActionId {
        self.add_after(device, Operation::Offload, self[device].output)
    }

    /// Makes `host` depend on device results.
    fn attach(&mut self, host: ActionId, devices: &[ActionId]) -> ActionId {
        let inputs = [&[host], devices].concat();
        self.add(Operation::Offload, inputs, self[host].output, self[host].bound.clone())
    }

    /// Adds the link that joins the images of all architectures.
    fn add_fat_binary(&mut self, images: Vec<ActionId>, output: FileType) -> ActionId {
        let bound = self.without_arch(images[0]);
        self.add(Operation::Link, images, output, bound)
    }

    fn without_arch(&self, id: ActionId) -> BoundTarget {
        let mut bound = self[id].bound.clone();
        bound.target.arch = None;
        bound
    }
}
