//! Finds the variables that Clang loads lazily from a precompiled header, and so may emit late or
//! not at all.

use borsh::{BorshDeserialize, BorshSerialize};
use bstr::ByteSlice;

use super::ast::{Ast, Node};
use super::deferred::Target;
use super::words::WordSet;

/// The names of the variables that `CodeGenModule` sees only when the source first uses them.
///
/// A plain pass sees each at its definition, and initialises them in that order.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(super) struct LazyVariables {
    all: WordSet,
    /// Those whose initialiser may run when the program starts.
    initialised: WordSet,
    /// The device variables that the preamble's host code uses.
    of_host_code: WordSet,
}

impl LazyVariables {
    pub(super) fn new(all: &[Node], of_host_code: &[Node]) -> Self {
        let may_run = |it: &&Node| it.has_initialiser() && !it.has_flag("constexpr");
        Self {
            all: all.iter().filter_map(|it| it.name()).collect(),
            initialised: all.iter().filter(may_run).filter_map(|it| it.name()).collect(),
            of_host_code: of_host_code.iter().filter_map(|it| it.name()).collect(),
        }
    }

    pub(super) fn may_include(&self, symbol: &[u8]) -> bool {
        self.all.may_name(symbol)
    }

    pub(super) fn may_initialise(&self, symbol: &[u8]) -> bool {
        self.initialised.may_name(symbol)
    }

    pub(super) fn may_be_of_host_code(&self, symbol: &[u8]) -> bool {
        self.of_host_code.may_name(symbol)
    }
}

/// The definitions of variables outside functions.
pub(super) fn globals<'a>(ast: &'a Ast) -> impl Iterator<Item = Node<'a>> {
    let variables = ast.nodes().filter(|it| it.is_variable() && !it.is_in_template());
    variables.filter(|&it| {
        let is_member = it.parent().is_any(&["CXXRecordDecl", "ClassTemplateSpecializationDecl"]);
        let is_definition = match is_member {
            true => it.has_flag("inline"),
            false => it.has_initialiser() || !it.has_flag("extern"),
        };
        is_definition && it.enclosing_function().is_none()
    })
}

/// Whether the symbol of `variable` may not hold its name.
pub(super) fn hides_its_name(variable: Node) -> bool {
    variable.name().is_none() || variable.has_child("AsmLabelAttr")
}

/// The device variables that host code uses. Clang emits, exports and registers them for that
/// reason, and does not save it (`CUDADeviceVarODRUsedByHost`).
pub(super) fn device_variables_of_host_code<'a>(ast: &'a Ast) -> impl Iterator<Item = Node<'a>> {
    let is_for_devices = |variable: &Node| {
        let is_written = |attribute: Node| {
            attribute.is_any(&["CUDADeviceAttr", "CUDAConstantAttr"])
                && !attribute.text().ends_with(b" Implicit")
        };
        variable.is_variable()
            && !variable.has_flag("extern")
            && !variable.has_child("CUDASharedAttr")
            && variable.children().any(is_written)
    };
    let may_run_on_host = |reference: &Node| {
        let target = reference.enclosing_function().map(Target::of);
        !matches!(target, Some(Target::Device | Target::Kernel))
    };
    let uses = ast.nodes().filter(|it| it.is_reference() && !it.is_in_template());
    let uses = uses.filter(|it| !it.text().contains_str(" non_odr_use_"));
    uses.filter_map(move |it| it.referent().filter(is_for_devices).filter(|_| may_run_on_host(&it)))
}
