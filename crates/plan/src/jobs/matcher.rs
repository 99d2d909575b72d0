//! Finds the settings for each step among those that Clang gave.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

use offcc_options::FileType;
use offcc_toolchain::{Emit, Pass, Tool, ToolCommand};

use crate::actions::Operation;
use crate::steps::Step;
use crate::{Steps, Unplanned, targets};

/// A tool and, for the compiler, its triple and whether that is a device's.
type Key = (Tool, String, bool);

/// Settings with the same key are told apart by order: by input, then by architecture.
pub(super) struct CommandMatcher<'a> {
    queues: HashMap<Key, VecDeque<&'a ToolCommand>>,
}

impl<'a> CommandMatcher<'a> {
    pub(super) fn new(all: &'a [ToolCommand]) -> Self {
        let mut queues: HashMap<_, VecDeque<_>> = HashMap::new();
        for settings in all {
            let key = key(settings.tool, &settings.pass.triple, settings.pass.is_device);
            queues.entry(key).or_default().push_back(settings);
        }
        Self { queues }
    }

    pub(super) fn take(
        &mut self,
        steps: &Steps<'_>,
        step: &Step,
    ) -> Result<&'a ToolCommand, Unplanned> {
        let key = key(step.tool, &step.place.target.triple, step.place.is_device());
        let queue = self.queues.get_mut(&key);
        let settings = queue.and_then(VecDeque::pop_front);
        let fits = |settings: &&ToolCommand| {
            step.tool != Tool::Compiler || fits(steps, step, &settings.pass)
        };
        settings.filter(fits).ok_or_else(unknown_plan)
    }

    /// Settings that no step took mean that Clang would do more than we would.
    pub(super) fn finish(self) -> Result<(), Unplanned> {
        if self.queues.values().all(VecDeque::is_empty) { Ok(()) } else { Err(unknown_plan()) }
    }
}

fn key(tool: Tool, triple: &str, is_device: bool) -> Key {
    match tool {
        // Hosts' triples gain a sub-architecture or version on the way to the compiler.
        Tool::Compiler => {
            (tool, if is_device { targets::normalize(triple) } else { String::new() }, is_device)
        }
        // A static library's steps use the settings of a link.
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
    let target = &step.place.target;
    let is_gpu = target.is_nvptx() || target.is_amdgcn();
    let arch = target.arch.as_deref().filter(|_| is_gpu);
    pass.emit == Some(emit)
        && Path::new(source).file_name() == Some(&pass.main_file_name)
        && arch.is_none_or(|arch| pass.compiles(arch))
}

fn unknown_plan() -> Unplanned {
    Unplanned("the steps that this Clang and its configuration take".into())
}
