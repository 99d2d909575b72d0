//! The action graph as `-ccc-print-phases` shows it.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;

use super::{Action, ActionId, Actions, BoundTarget, Operation, Side};

impl Actions<'_> {
    pub fn phases_text(&self) -> Vec<u8> {
        let mut printer = Printer { actions: self, numbers: HashMap::new(), text: Vec::new() };
        for &root in &self.roots {
            printer.print(root, "", Branch::Root);
        }
        printer.text
    }
}

#[derive(Clone, Copy)]
enum Branch {
    Root,
    First,
    Later,
}

struct Printer<'a> {
    actions: &'a Actions<'a>,
    numbers: HashMap<ActionId, usize>,
    text: Vec<u8>,
}

impl Printer<'_> {
    /// Prints the action after its inputs, once, and returns its number.
    fn print(&mut self, id: ActionId, indent: &str, branch: Branch) -> usize {
        if let Some(&number) = self.numbers.get(&id) {
            return number;
        }
        let (mark, below) = match branch {
            Branch::Root => ("", ""),
            Branch::First => ("+- ", "   "),
            Branch::Later => ("|- ", "|  "),
        };
        let action = &self.actions[id];
        let inputs = self.inputs(action, &format!("{indent}{below}"));
        let number = self.numbers.len();
        self.numbers.insert(id, number);
        let name = self.name(action.operation);
        self.text.extend(format!("{indent}{mark}{number}: {name}, ").bytes());
        self.text.extend(inputs);
        self.text.extend(format!(", {}{}\n", action.output.name(), label(action)).bytes());
        number
    }

    fn inputs(&mut self, action: &Action, indent: &str) -> Vec<u8> {
        if action.operation == Operation::Input {
            let name = &self.actions.offloading.invocation.inputs[action.source].name;
            return [b"\"", name.as_bytes(), b"\""].concat();
        }
        let mut parts = Vec::new();
        for (position, &input) in action.inputs.iter().enumerate() {
            let branch = if position == 0 { Branch::First } else { Branch::Later };
            let number = self.print(input, indent, branch);
            parts.push(match action.operation {
                Operation::Offload => {
                    format!("\"{}\" {{{number}}}", dependence(&self.actions[input].bound))
                }
                _ => number.to_string(),
            });
        }
        match action.operation {
            Operation::Offload => parts.join(", ").into(),
            _ => format!("{{{}}}", parts.join(", ")).into(),
        }
    }

    fn name(&self, operation: Operation) -> &'static str {
        match operation {
            Operation::Input => "input",
            Operation::Preprocess => "preprocessor",
            Operation::Compile => "compiler",
            Operation::Backend => "backend",
            Operation::Assemble => "assembler",
            Operation::Link => "linker",
            Operation::Archive => "static-lib-linker",
            Operation::LinkWrapper => "clang-linker-wrapper",
            Operation::Package => self.actions.offloading.release.packager_name,
            Operation::Bundle => "clang-offload-bundler",
            Operation::Unbundle => "clang-offload-unbundler",
            Operation::Offload => "offload",
        }
    }
}

fn side_name(side: Side) -> String {
    match side {
        Side::Host(None) => String::new(),
        Side::Host(Some(kind)) => format!("host-{}", kind.name()),
        Side::Device(kind) => format!("device-{}", kind.name()),
    }
}

fn arch_after(separator: &str, bound: &BoundTarget) -> String {
    bound.target.arch.as_ref().map(|arch| format!("{separator}{arch}")).unwrap_or_default()
}

fn label(action: &Action) -> String {
    if action.operation == Operation::Offload || action.bound.side == Side::Host(None) {
        return String::new();
    }
    format!(", ({}{})", side_name(action.bound.side), arch_after(", ", &action.bound))
}

fn dependence(bound: &BoundTarget) -> String {
    let triple = bound.target.normal_triple();
    format!("{} ({triple}{})", side_name(bound.side), arch_after(":", bound))
}
