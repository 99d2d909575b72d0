//! Finds the functions of a preamble that may hold a deferred diagnostic.
//!
//! Some errors, such as `throw` in a `__host__ __device__` function, count only once code for the
//! wrong side uses the function. Clang keeps them until the end of the source, and does not save
//! them in a precompiled header. The causes here are all the callers of `Sema::targetDiag`,
//! `SemaCUDA::CheckCall`, `DiagIfDeviceCode`, `DiagIfHostCode` and `CheckLambdaCapture`. To list a
//! function needlessly only costs time.

use bstr::ByteSlice;
use foldhash::HashSet;

use super::ast::{Ast, Node};
use super::words;
use crate::pass::Pass;

const GPU_LACKS_TYPES: [&str; 4] = ["long double", "__float128", "__ibm128", "_BitInt"];
/// CUDA and HIP always have these.
const OPENMP_DEVICE_LACKS_TYPES: [&str; 3] = ["_Float16", "__bf16", "__int128"];
const CONSTRUCTIONS: [&str; 2] = ["CXXConstructExpr", "CXXTemporaryObjectExpr"];
const DEVICE_ATTRIBUTES: [&str; 4] =
    ["CUDADeviceAttr", "CUDAConstantAttr", "CUDASharedAttr", "HIPManagedAttr"];

/// Where a function can run, as `SemaCUDA::IdentifyTarget` decides it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    Host,
    Device,
    Both,
    Kernel,
    Invalid,
}

impl Target {
    pub(super) fn of(function: Node) -> Self {
        let (mut host, mut device) = (false, false);
        for attribute in function.children() {
            match attribute.kind() {
                b"CUDAInvalidTargetAttr" => return Self::Invalid,
                b"CUDAGlobalAttr" => return Self::Kernel,
                b"CUDAHostAttr" => host = true,
                b"CUDADeviceAttr" => device = true,
                _ => {}
            }
        }
        match (host, device) {
            (true, true) => Self::Both,
            (false, true) => Self::Device,
            (false, false) if function.is_marked("implicit") => Self::Both,
            (_, false) => Self::Host,
        }
    }
}

pub(super) struct Deferred<'a> {
    is_device: bool,
    is_cuda_or_hip: bool,
    has_openmp: bool,
    has_exceptions: bool,
    /// The class and type of each constructor of the other side that the preamble uses.
    foreign_constructors: Vec<(Option<&'a [u8]>, &'a [u8])>,
    /// The class of each such destructor or `operator delete`.
    foreign_destructors: HashSet<Option<&'a [u8]>>,
}

impl<'a> Deferred<'a> {
    pub(super) fn new(ast: &'a Ast, pass: &Pass) -> Self {
        let mut this = Self {
            is_device: pass.is_device(),
            is_cuda_or_hip: pass.is_cuda_or_hip(),
            has_openmp: pass.has_openmp(),
            has_exceptions: pass.order.has("-fcxx-exceptions"),
            foreign_constructors: Vec::new(),
            foreign_destructors: HashSet::default(),
        };
        // The dump does not say which of these a function calls, so they go by their classes.
        for function in ast.nodes().filter(|it| it.is_function() && !it.is_in_template()) {
            let is_used = function.is_marked("used") || function.is_marked("referenced");
            if !is_used || this.can_call(function) {
                continue;
            }
            let class = if is_of_lambda(function) { Some(&b"lambda"[..]) } else { function.name() };
            if function.is("CXXConstructorDecl") {
                this.foreign_constructors.push((class, function.signature()));
            } else if function.is("CXXDestructorDecl")
                || function.is("CXXMethodDecl") && function.text().contains_str("operator delete")
            {
                this.foreign_destructors.insert(class);
            }
        }
        this
    }

    /// Whether code for this side can call `function`, or launch it.
    pub(super) fn can_call(&self, function: Node) -> bool {
        !self.is_cuda_or_hip
            || match Target::of(function) {
                Target::Both => true,
                Target::Device => self.is_device,
                Target::Host | Target::Kernel => !self.is_device,
                Target::Invalid => false,
            }
    }

    /// `is_vendors` says that NVIDIA's or Clang's own headers define it.
    pub(super) fn may_be_in(&self, function: Node, is_vendors: bool) -> bool {
        if !self.is_cuda_or_hip && !self.is_device {
            // OpenMP's host reports them for every function, so the probe has seen them.
            return false;
        }
        // In a function for this side alone, only calls wait.
        let is_one_sided = !self.has_openmp && Target::of(function) != Target::Both;
        let is_unsupported = |node| !is_one_sided && self.is_unsupported(node, is_vendors);
        self.may_capture_host_memory(function)
            || self.is_cuda_or_hip && self.may_destroy_members_of_other_side(function)
            || own_nodes(function).chain([function]).any(|node| {
                is_unsupported(node) || self.is_cuda_or_hip && self.uses_other_side(node)
            })
    }

    fn may_capture_host_memory(&self, function: Node) -> bool {
        let is_in_host_code = || function.enclosing_function().is_some_and(|it| !self.can_call(it));
        self.is_device && is_of_lambda(function) && is_in_host_code()
    }

    /// Both constructors and destructors use the destructors of bases and members.
    fn may_destroy_members_of_other_side(&self, function: Node) -> bool {
        let has_nothing_to_destroy = || {
            let class = function.canonical().parent();
            let facts = class.children().filter(|it| it.is("DefinitionData"));
            let mut destructors = facts.flat_map(Node::children).filter(|it| it.is("Destructor"));
            destructors.any(|it| it.text().contains_str("irrelevant"))
        };
        !self.foreign_destructors.is_empty()
            && function.is_any(&["CXXConstructorDecl", "CXXDestructorDecl"])
            && !has_nothing_to_destroy()
    }

    fn uses_other_side(&self, node: Node) -> bool {
        let destroys = node.is_any(&["CXXBindTemporaryExpr", "CXXDeleteExpr", "CXXNewExpr"])
            || node.is_variable() && node.has_flag("destroyed");
        let is_of_class = |class: &Option<&[u8]>| {
            // An array's element type may hide behind a typedef.
            class.is_none_or(|class| words::of(node.quoted()).any(|word| word == class))
                || node.quoted().contains(&b'[')
        };
        if destroys && !self.foreign_destructors.is_empty() {
            true
        } else if node.is_reference() {
            node.referent().is_none_or(|referent| self.is_for_other_side(referent, node))
        } else if node.is_any(&CONSTRUCTIONS) {
            let mut constructors = self.foreign_constructors.iter();
            constructors.any(|(class, type_)| *type_ == node.signature() && is_of_class(class))
                || self.foreign_destructors.iter().any(is_of_class)
        } else if node.is_function() {
            // A local class's virtual functions count as used where the class is.
            !is_of_lambda(node) && !self.can_call(node)
        } else {
            node.is("CXXInheritedCtorInitExpr") && !self.foreign_constructors.is_empty()
        }
    }

    fn is_for_other_side(&self, declaration: Node, reference: Node) -> bool {
        if declaration.is_function() {
            return !self.can_call(declaration);
        }
        let lies_on_host = || {
            let is_static_in_host_code = |it| !self.can_call(it) && declaration.has_flag("static");
            !declaration.children().any(|it| it.is_any(&DEVICE_ATTRIBUTES))
                && (declaration.has_flag("extern")
                    || declaration.enclosing_function().is_none_or(is_static_in_host_code))
        };
        let needs_address = !reference.text().contains_str(" non_odr_use_");
        self.is_device && declaration.is_variable() && needs_address && lies_on_host()
    }

    fn is_unsupported(&self, node: Node, is_vendors: bool) -> bool {
        match node.kind() {
            // The dump does not show the constraints. The vendor's suit the side that sees them.
            b"GCCAsmStmt" => !is_vendors,
            b"CXXThrowExpr" | b"CXXTryStmt" => self.is_device || !self.has_exceptions,
            b"CUDASharedAttr" => !self.is_device,
            b"VAArgExpr" => self.is_device,
            b"StringLiteral" => false,
            [b'O', b'M', b'P', rest @ ..] => !rest.ends_with(b"Attr"),
            _ => self.is_device && self.is_unsupported_on_device(node, is_vendors),
        }
    }

    fn is_unsupported_on_device(&self, node: Node, is_vendors: bool) -> bool {
        let quoted = node.quoted();
        let lacks = |types: &[&str]| types.iter().any(|it| quoted.contains_str(it));
        let variable = if node.is_reference() { node.referent() } else { Some(node) };
        let is_thread_local =
            |it: Node| it.is_variable() && (it.has_flag("tls") || it.has_flag("tls_dynamic"));
        // Clang gives such an array a fixed length if it can, after it has deferred the error.
        let may_have_had_variable_length = !is_vendors
            && quoted.contains(&b'[')
            && (node.is("FieldDecl") || node.is_variable() && node.has_initialiser());
        lacks(&GPU_LACKS_TYPES)
            || !self.is_cuda_or_hip && lacks(&OPENMP_DEVICE_LACKS_TYPES)
            || variable.is_some_and(is_thread_local)
            || has_variable_length(quoted)
            || may_have_had_variable_length
            || quoted.contains_str("__builtin_amdgcn_") && quoted.contains_str("_lds")
    }
}

/// The nodes of `function`, without the insides of the functions that it defines.
pub(super) fn own_nodes(function: Node) -> impl Iterator<Item = Node> {
    // The dump shows a lambda's body in its class, and then again.
    let is_repeat = |node: Node| node.is("CompoundStmt") && node.parent().is("LambdaExpr");
    function.descendants(move |node| !node.is_function() && !is_repeat(node))
}

fn is_of_lambda(function: Node) -> bool {
    function.ancestors().find(|it| it.is("CXXRecordDecl")).is_some_and(is_lambda_class)
}

pub(super) fn is_lambda_class(class: Node) -> bool {
    class.children().any(|it| it.is("DefinitionData") && it.text().starts_with(b"lambda"))
}

fn has_variable_length(type_: &[u8]) -> bool {
    let mut lengths = type_.split_str("[").skip(1);
    lengths.any(|rest| !rest.trim_start_with(|it| it.is_ascii_digit()).starts_with(b"]"))
}
