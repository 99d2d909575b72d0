//! The action that each phase adds, and the type of file that it makes.

use offcc_options::{FileType, Phase};

use super::{ActionId, Actions, BoundTarget, Operation, Side};
use crate::offload_kind::OffloadKind;
use crate::offloading::OffloadDriver;

impl Actions<'_> {
    /// Takes `input` through `phase`, for the same target.
    pub(super) fn advance(&mut self, input: ActionId, phase: Phase) -> ActionId {
        self.advance_in(self[input].bound.clone(), input, phase)
    }

    /// Returns `input` itself where the phase has nothing to do.
    pub(super) fn advance_in(
        &mut self,
        bound: BoundTarget,
        input: ActionId,
        phase: Phase,
    ) -> ActionId {
        let invocation = self.offloading.invocation;
        let input_type = self[input].output;
        let (operation, output) = match phase {
            Phase::Preprocess if invocation.only_dependencies() => {
                (Operation::Preprocess, FileType::Dependencies)
            }
            Phase::Preprocess => {
                let preprocessed =
                    input_type.preprocessed().filter(|_| !invocation.keep_source_type);
                (Operation::Preprocess, preprocessed.unwrap_or(input_type))
            }
            Phase::Compile if invocation.last_phase() == Phase::Compile => {
                (Operation::Compile, FileType::Nothing)
            }
            Phase::Compile => (Operation::Compile, FileType::Bitcode),
            Phase::Backend if self.device_link_is_backend(&bound) => return input,
            Phase::Backend => (Operation::Backend, self.backend_output(&bound)),
            Phase::Assemble if input_type == FileType::Assembly => {
                (Operation::Assemble, FileType::Object)
            }
            Phase::Assemble | Phase::Link => return input,
        };
        self.add(operation, vec![input], output, bound)
    }

    fn device_link_is_backend(&self, bound: &BoundTarget) -> bool {
        self.offloading.release.hip_link_is_backend
            && bound.side == Side::Device(OffloadKind::Hip)
            && self.offloading.driver == OffloadDriver::New
            && !self.device_only()
    }

    fn backend_output(&self, bound: &BoundTarget) -> FileType {
        let invocation = self.offloading.invocation;
        let as_text = invocation.last_phase() == Phase::Backend;
        let lto = if bound.is_device() { invocation.offload_lto } else { invocation.lto };
        if lto || (bound.target.is_amdgcn() && self.offloading.amd_lto && !invocation.emit_llvm) {
            let fat = !bound.is_device() && invocation.fat_lto && !invocation.emit_llvm;
            return match (fat, as_text) {
                (true, _) => FileType::Assembly,
                (false, true) => FileType::LtoTextIr,
                (false, false) => FileType::LtoBitcode,
            };
        }
        // AMD GPUs have no object-level linking, so what will be linked stays bitcode.
        let links_later = invocation.rdc || self.offloading.is(OffloadKind::OpenMp);
        if !(invocation.emit_llvm || (bound.target.is_amdgcn() && links_later)) {
            return FileType::Assembly;
        }
        let bundled_as_text =
            self.offloading.is(OffloadKind::Hip) && self.offloading.driver == OffloadDriver::Old;
        if as_text && (!bound.is_device() || self.device_only() || bundled_as_text) {
            FileType::TextIr
        } else {
            FileType::Bitcode
        }
    }
}
