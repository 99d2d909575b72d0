//! Matches each step with one of the commands that `clang -###` lists.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

use offcc_options::FileType;
use offcc_toolchain::{Emit, Pass, Tool, ToolCommand};

use crate::actions::Operation;
use crate::steps::Step;
use crate::{Steps, Unplanned, targets};

/// A tool and, for the compiler, its triple and whether that is a device's.
type Key = (Tool, String, bool);

/// Commands with the same key are matched in order: by input, then by architecture.
pub(super) struct CommandMatcher<'a> {
    queues: HashMap<Key, VecDeque<&'a ToolCommand>>,
}

impl<'a> CommandMatcher<'a> {
    pub(super) fn new(all: &'a [ToolCommand]) -> Self {
        let mut queues: HashMap<_, VecDeque<_>> = HashMap::new();
        for command in all {
            let key = key(command.tool, &command.pass.triple, command.pass.is_device);
            queues.entry(key).or_default().push_back(command);
        }
        Self { queues }
    }

    pub(super) fn take(
        &mut self,
        steps: &Steps<'_>,
        step: &Step,
    ) -> Result<&'a ToolCommand, Unplanned> {
        let key = key(step.tool, &step.bound.target.triple, step.bound.is_device());
        let queue = self.queues.get_mut(&key);
        let command = queue.and_then(VecDeque::pop_front);
        let fits = |command: &&ToolCommand| {
            step.tool != Tool::Compiler || fits(steps, step, &command.pass)
        };
        command.filter(fits).ok_or_else(unknown_plan)
    }

    /// Fails if a command is left over: Clang would do work that offcc has not planned.
    pub(super) fn finish(self) -> Result<(), Unplanned> {
        if self.queues.values().all(VecDeque::is_empty) { Ok(()) } else { Err(unknown_plan()) }
    }
}

fn key(tool: Tool, triple: &str, is_device: bool) -> Key {
    match tool {
        // Ignore a host's triple, to which Clang may add a sub-architecture or a version.
        Tool::Compiler => {
            (tool, if is_device { targets::normalize(triple) } else { String::new() }, is_device)
        }
        // A static library is matched with the command for a link.
        Tool::LinkWrapper => (Tool::HostLinker, String::new(), false),
        _ => (tool, String::new(), false),
    }
}

fn fits(steps: &Steps<'_>, step: &Step, pass: &Pass) -> bool {
    let action = steps.action_of(step);
    let source = &steps.actions.offloading.invocation.inputs[action.source].name;
    let emit = match action.output {
        _ if action.operation == Operation::Preprocess => Emit::Preprocessed,
        FileType::Nothing => Emit::Nothing,
        FileType::Assembly => Emit::Assembly,
        FileType::Object => Emit::Object,
        _ => Emit::Ir,
    };
    let target = &step.bound.target;
    let is_gpu = target.is_nvptx() || target.is_amdgcn();
    let arch = target.arch.as_deref().filter(|_| is_gpu);
    pass.emit == Some(emit)
        && Path::new(source).file_name() == Some(&pass.main_file_name)
        && arch.is_none_or(|arch| pass.compiles(arch))
}

fn unknown_plan() -> Unplanned {
    Unplanned("the steps that this Clang and its configuration take".into())
}
