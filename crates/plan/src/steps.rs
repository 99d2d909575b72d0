//! Groups actions into runs of a tool, and names the files between them.

mod naming;
mod print;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use offcc_options::{FileType, Phase};
use offcc_toolchain::Tool;

use crate::actions::{Action, ActionId, Actions, BoundTarget, Operation, Side};
use crate::offload_kind::OffloadKind;

/// A file that a step reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum File {
    /// The command's input at this position.
    Input(usize),
    Made {
        step: usize,
        output: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Name {
    Temporary {
        stem: OsString,
        suffix: &'static str,
    },
    /// Kept because of `-save-temps`.
    Saved(PathBuf),
    /// What the user asked for. `-` is standard output.
    Final(PathBuf),
    Nothing,
}

#[derive(Debug)]
pub(crate) struct Step {
    pub(crate) tool: Tool,
    /// The last of the actions that the step carries out.
    pub(crate) action: ActionId,
    /// The first of them.
    pub(crate) starts_with: Operation,
    pub(crate) bound: BoundTarget,
    pub(crate) inputs: Vec<File>,
    /// Results of the other side: images for a host pass, the host's bitcode for a device pass.
    pub(crate) attached: Vec<File>,
    pub(crate) outputs: Vec<Name>,
}

/// The steps of a command, in an order in which they could run one after another.
#[derive(Debug)]
pub struct Steps<'a> {
    pub(crate) actions: &'a Actions<'a>,
    pub(crate) all: Vec<Step>,
    made_by: HashMap<ActionId, usize>,
}

impl<'a> Steps<'a> {
    pub fn bind(actions: &'a Actions<'a>) -> Result<Self> {
        let invocation = actions.offloading.invocation;
        let output_count = |&root: &ActionId| match (actions[root].output, actions[root].operation)
        {
            (FileType::Nothing, _) if invocation.last_phase() == Phase::Compile => 0,
            (FileType::Nothing, Operation::Offload) => actions[root].inputs.len(),
            _ => 1,
        };
        ensure!(
            invocation.output.is_none()
                || actions.roots.iter().map(output_count).sum::<usize>() <= 1,
            "cannot specify -o when generating multiple output files"
        );
        let mut steps = Self { actions, all: Vec::new(), made_by: HashMap::new() };
        for &root in &actions.roots {
            steps.results(root, &actions[root].bound, true, Vec::new());
        }
        Ok(steps)
    }

    pub(crate) fn action_of(&self, step: &Step) -> &'a Action {
        &self.actions[step.action]
    }

    pub(crate) fn file_type(&self, file: File) -> FileType {
        match file {
            File::Input(source) => self.actions.offloading.invocation.inputs[source].file_type,
            File::Made { step, .. } => self.action_of(&self.all[step]).output,
        }
    }

    /// Adds the steps that `id` needs, and returns its files as a step in `reader` sees them.
    fn results(
        &mut self,
        id: ActionId,
        reader: &BoundTarget,
        is_root: bool,
        attached: Vec<File>,
    ) -> Vec<File> {
        let actions = self.actions;
        let action = &actions[id];
        match action.operation {
            Operation::Input => vec![File::Input(action.source)],
            Operation::Unbundle => vec![self.unbundled(id, reader)],
            Operation::Offload => match self.split_sides(id) {
                Some((own, others)) => {
                    let attached = self.all_results(&others, reader);
                    self.results(own, reader, is_root, attached)
                }
                None => {
                    let results = action.inputs.iter().map(|&input| {
                        self.results(input, &actions[input].bound, is_root, Vec::new())
                    });
                    results.flatten().collect()
                }
            },
            _ => match self.made_by.get(&id) {
                // The step already exists because a device pass reads it. Pass `attached` on to the
                // next host step.
                Some(&step) => [vec![File::Made { step, output: 0 }], attached].concat(),
                None => vec![File::Made { step: self.add_step(id, is_root, attached), output: 0 }],
            },
        }
    }

    fn all_results(&mut self, ids: &[ActionId], reader: &BoundTarget) -> Vec<File> {
        ids.iter().flat_map(|&id| self.results(id, reader, false, Vec::new())).collect()
    }

    /// For an offload action that ties two sides together: its own side's input, and the others.
    fn split_sides(&self, id: ActionId) -> Option<(ActionId, Vec<ActionId>)> {
        let action = &self.actions[id];
        let (&host, devices) = action.inputs.split_first()?;
        if action.operation != Operation::Offload || self.actions[host].bound.is_device() {
            None
        } else if action.bound.is_device() {
            Some((devices[0], vec![host]))
        } else {
            Some((host, devices.to_vec()))
        }
    }

    fn add_step(&mut self, id: ActionId, is_root: bool, mut attached: Vec<File>) -> usize {
        let action = &self.actions[id];
        let mut first = id;
        while let Some((earlier, others)) = self.joins_earlier(first) {
            attached.extend(self.all_results(&others, &action.bound));
            first = earlier;
        }
        let first = &self.actions[first];
        let mut inputs = self.all_results(&first.inputs, &action.bound);
        if first.operation == Operation::Backend {
            attached.extend(inputs.drain(1..));
        }
        self.made_by.insert(id, self.all.len());
        self.all.push(Step {
            tool: self.tool(action, first.operation),
            action: id,
            starts_with: first.operation,
            bound: action.bound.clone(),
            inputs,
            attached,
            outputs: vec![naming::output(self.actions, id, &action.bound, is_root)],
        });
        self.all.len() - 1
    }

    /// The action before `id` if one run of the compiler does both, with what is attached to it.
    fn joins_earlier(&self, id: ActionId) -> Option<(ActionId, Vec<ActionId>)> {
        let action = &self.actions[id];
        let &[input] = &action.inputs[..] else { return None };
        let (earlier, others) = self.split_sides(input).unwrap_or((input, Vec::new()));
        let saves_temps = self.actions.offloading.invocation.save_temps.is_some();
        let joins = match (self.actions[earlier].operation, action.operation) {
            (Operation::Backend, Operation::Assemble) => {
                !saves_temps && self.assembler(&action.bound) == Tool::IntegratedAssembler
            }
            (Operation::Compile, Operation::Backend) => {
                let devices_read_it = !action.bound.is_device()
                    && !others.is_empty()
                    && self.actions.reads_host_bitcode();
                let source = &self.actions[self.actions[earlier].inputs[0]];
                let nothing_to_save =
                    if self.actions.offloading.release.saves_bitcode_of_preprocessed {
                        matches!(source.output, FileType::Bitcode | FileType::TextIr)
                    } else {
                        // What is unbundled from bitcode is bitcode.
                        source.operation == Operation::Input || source.output == FileType::Bitcode
                    };
                !devices_read_it && (!saves_temps || nothing_to_save)
            }
            (Operation::Preprocess, Operation::Compile) => !saves_temps,
            _ => false,
        };
        joins.then_some((earlier, others))
    }

    fn assembler(&self, bound: &BoundTarget) -> Tool {
        if bound.target.is_nvptx() {
            Tool::Ptxas
        } else if self.actions.offloading.invocation.external_assembler {
            Tool::Assembler
        } else {
            Tool::IntegratedAssembler
        }
    }

    fn tool(&self, action: &Action, starts_with: Operation) -> Tool {
        match (starts_with, action.bound.side) {
            (Operation::Assemble, _) => self.assembler(&action.bound),
            (Operation::Link, Side::Device(OffloadKind::Cuda)) => Tool::Fatbinary,
            (Operation::Link, Side::Device(_)) if action.output == FileType::Image => {
                Tool::DeviceLinker
            }
            (Operation::Link, Side::Device(_)) | (Operation::Bundle, _) => Tool::Bundler,
            (Operation::Link | Operation::Archive, _) => Tool::HostLinker,
            (Operation::LinkWrapper, _) => Tool::LinkWrapper,
            (Operation::Package, _) => Tool::Packager,
            _ => Tool::Compiler,
        }
    }

    /// The part of a bundle that is meant for `reader`. The host's part is the first output.
    fn unbundled(&mut self, id: ActionId, reader: &BoundTarget) -> File {
        let (action, targets) = (&self.actions[id], &self.actions.offloading.targets);
        let output =
            targets.iter().position(|target| *target == reader.target).map_or(0, |at| at + 1);
        // Clang unbundles again for the devices if the host asked first.
        let serves = |&&step: &&usize| !reader.is_device() || self.all[step].bound.is_device();
        if let Some(&step) = self.made_by.get(&id).filter(serves) {
            return File::Made { step, output };
        }
        let devices = targets.iter().map(|target| BoundTarget {
            side: Side::Device(OffloadKind::Hip),
            target: target.clone(),
        });
        let host = BoundTarget { side: Side::Host(Some(OffloadKind::Hip)), ..action.bound.clone() };
        let bound_targets = [host].into_iter().chain(devices);
        self.made_by.insert(id, self.all.len());
        self.all.push(Step {
            tool: Tool::Bundler,
            action: id,
            starts_with: Operation::Unbundle,
            bound: reader.clone(),
            inputs: vec![File::Input(action.source)],
            attached: Vec::new(),
            outputs: bound_targets
                .map(|bound| naming::output(self.actions, id, &bound, false))
                .collect(),
        });
        File::Made { step: self.all.len() - 1, output }
    }
}
