//! What a precompiled header changes for the variables in it.

use borsh::{BorshDeserialize, BorshSerialize};
use bstr::ByteSlice;
use foldhash::HashSet;

use super::ast::{Ast, Node};
use super::deferred::Target;
use super::words::{self, Words};

/// The variables that the code generator gets only when the source first names them.
///
/// A plain pass gets each where it is defined, and initialises them in that order.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(super) struct LazyVariables {
    all: Words,
    /// Those whose initialiser may run when the program starts.
    initialised: Words,
    /// The device variables that the preamble's host code uses.
    of_host_code: Words,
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

/// The variables and `constexpr` functions that use a constant which the source may yet define.
///
/// A plain pass remembers that it could not evaluate such an initialiser, and a pass from a
/// precompiled header tries again.
pub(super) fn awaiting_a_constant<'a>(ast: &'a Ast) -> impl Iterator<Item = Node<'a>> {
    let is_constant = |it: Node| match it.is_function() {
        // The compiler itself supplies some, such as `std::move`.
        true if it.has_child("BuiltinAttr") || it.has_flag("default") => false,
        true => it.is_marked("constexpr") && !it.is_marked("implicit"),
        false => it.is_variable() && is_const(it) && !it.has_child("WeakAttr"),
    };
    let definitions = ast.nodes().filter(|it| match it.is_function() {
        true => it.has_body(),
        false => it.is_variable() && it.has_initialiser(),
    });
    let defined: HashSet<_> = definitions.map(|it| it.canonical().index()).collect();
    let is_awaited = move |it: Node| is_constant(it) && !defined.contains(&it.canonical().index());
    let uses = ast.nodes().filter(|it| it.is_reference() && !it.is_in_template());
    uses.filter(move |it| it.referent().is_some_and(&is_awaited)).filter_map(|reference| {
        let user = reference.ancestors().find(|it| it.is_function() || is_evaluated_once(*it))?;
        (user.is_variable() || user.is_marked("constexpr")).then_some(user)
    })
}

/// Whether Clang remembers its attempt to evaluate `node`.
fn is_evaluated_once(node: Node) -> bool {
    let is_static = || node.has_flag("static") || node.enclosing_function().is_none();
    node.is_variable() && (is_const(node) || is_static())
}

/// A reference counts, since its value is as fixed as a constant's.
fn is_const(variable: Node) -> bool {
    let type_ = variable.quoted();
    words::of(type_).any(|word| word == b"const") || type_.contains(&b'&')
}
