//! Finds the functions of a preamble that may hold a deferred diagnostic.
//!
//! Some errors, such as `throw` in a `__host__ __device__` function, count only once code for the
//! wrong side uses the function. Clang keeps them until the end of the source, and does not save
//! them in a precompiled header. The causes here are all the callers of `Sema::targetDiag`,
//! `SemaCUDA::CheckCall`, `DiagIfDeviceCode`, `DiagIfHostCode` and `CheckLambdaCapture`. To list a
//! function needlessly only costs time.

use bstr::ByteSlice;
use foldhash::HashSet;
use offcc_cc1::Meaning;

use super::ast::{Ast, Node};
use super::classes::{
    class_name, class_of, constructed_class, is_anonymous_union, is_base, is_lambda_class,
    name_of_class, virtual_heirs,
};
use super::words;
use crate::pass::Pass;

/// The types that a device may lack. CUDA and HIP have all but the first three, unless a flag makes
/// `long double` wider than `double`.
const OPTIONAL_TYPES: [&str; 7] =
    ["__float128", "__ibm128", "_BitInt", "long double", "_Float16", "__bf16", "__int128"];
const AGGREGATES: [&str; 3] = ["InitListExpr", "CXXParenListInitExpr", "ImplicitValueInitExpr"];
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

/// The kind of header that defines a function, from the least trusted to the most.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Origin {
    User,
    System,
    /// In a folder that Clang searches without being told to.
    Toolchain,
    /// Clang's own, or the CUDA toolkit's.
    Vendor,
}

pub(super) struct Deferred<'a> {
    is_device: bool,
    is_cuda_or_hip: bool,
    has_openmp: bool,
    has_exceptions: bool,
    shows_system_warnings: bool,
    optional_types: &'static [&'static str],
    /// The class name and signature of each used constructor that belongs to the other side, or
    /// whose class's destructor does.
    foreign_constructors: Vec<(Option<&'a [u8]>, &'a [u8])>,
    /// The used destructors and member `operator delete`s that belong to the other side.
    foreign_destructors: Vec<Node<'a>>,
    /// The names of the classes that have a virtual base, direct or not. Each destroys it itself.
    virtual_heirs: HashSet<&'a [u8]>,
    /// Whether the headers use a global `operator delete` that only the other side has.
    has_foreign_delete: bool,
}

impl<'a> Deferred<'a> {
    pub(super) fn new(ast: &'a Ast, pass: &Pass) -> Self {
        let mut this = Self {
            is_device: pass.is_device(),
            is_cuda_or_hip: pass.is_cuda_or_hip(),
            has_openmp: pass.has_openmp(),
            has_exceptions: pass.has(Meaning::Exceptions),
            shows_system_warnings: pass.shows_system_warnings(),
            optional_types: match pass.options.with(Meaning::LongDoubleSize).next() {
                _ if !pass.is_device() => &[],
                None if pass.is_cuda_or_hip() => &OPTIONAL_TYPES[..3],
                _ => &OPTIONAL_TYPES,
            },
            foreign_constructors: Vec::new(),
            foreign_destructors: Vec::new(),
            virtual_heirs: virtual_heirs(ast),
            has_foreign_delete: false,
        };
        this.find_other_sides_functions(ast);
        this
    }

    fn find_other_sides_functions(&mut self, ast: &'a Ast) {
        // The dump does not say which constructor or destructor an expression calls, so they are
        // matched by class.
        let functions = ast.nodes().filter(|it| it.is_function() && !it.is_in_template());
        let used = Vec::from_iter(
            functions.filter(|it| it.is_marked("used") || it.is_marked("referenced")),
        );
        let destroys = |it: &Node| {
            it.is("CXXDestructorDecl")
                || it.is("CXXMethodDecl") && it.text().contains_str("operator delete")
        };
        self.foreign_destructors =
            used.iter().copied().filter(destroys).filter(|&it| !self.can_call(it)).collect();
        let deletes = ast
            .nodes()
            .filter(|it| it.is("FunctionDecl") && it.text().contains_str(" operator delete"));
        let (own, foreign): (Vec<_>, Vec<_>) = deletes.partition(|&it| self.can_call(it));
        let parameters = |it: Node<'a>| it.signature().split_str(")").next();
        self.has_foreign_delete = foreign.into_iter().any(|delete| {
            used.contains(&delete) && own.iter().all(|&it| parameters(it) != parameters(delete))
        });
        let classes: HashSet<_> = self
            .foreign_destructors
            .iter()
            .filter_map(|&it| class_of(it))
            .map(Node::index)
            .collect();
        for &constructor in used.iter().filter(|it| it.is("CXXConstructorDecl")) {
            let class = class_of(constructor);
            if !self.can_call(constructor) || class.is_none_or(|it| classes.contains(&it.index())) {
                self.foreign_constructors
                    .push((name_of_class(constructor), constructor.signature()));
            }
        }
    }

    pub(super) fn runs_here(&self, function: Node) -> bool {
        if Target::of(function) == Target::Kernel {
            self.is_device
        } else {
            self.can_call(function)
        }
    }

    /// Whether code for this side can call `function`, or launch it.
    fn can_call(&self, function: Node) -> bool {
        !self.is_cuda_or_hip
            || match Target::of(function) {
                Target::Both => true,
                Target::Device => self.is_device,
                Target::Host | Target::Kernel => !self.is_device,
                Target::Invalid => false,
            }
    }

    pub(super) fn may_be_in(&self, function: Node, origin: Origin) -> bool {
        if !self.is_cuda_or_hip && !self.is_device {
            // OpenMP's host pass reports these for every function, so the probe has seen them.
            return false;
        }
        // In a function for one side only, Clang defers only the errors about calls.
        let is_one_sided = !self.has_openmp && Target::of(function) != Target::Both;
        // If the type is in the signature, each caller gets the error itself.
        let optional_types =
            self.optional_types.iter().filter(|it| !has_in_signature(function, it));
        let optional_types = Vec::from_iter(optional_types);
        let is_unsupported = |node: Node| {
            let has_optional_type =
                || optional_types.iter().any(|it| node.quoted().contains_str(it));
            !is_one_sided && (self.is_unsupported(node, origin) || has_optional_type())
        };
        // A trivial function calls only such ones, and the audit refuses any for one side alone. But
        // a trivial constructor still uses the destructors of its members.
        let has_calls = self.is_cuda_or_hip && !function.has_flag("trivial");
        self.may_capture_host_memory(function)
            || self.is_cuda_or_hip && self.may_destroy_members_of_other_side(function)
            || is_unsupported(function)
            || own_nodes(function).any(|node| {
                is_unsupported(node)
                    || has_calls && self.uses_other_side(node) && !is_unevaluated(node)
            })
    }

    fn may_capture_host_memory(&self, function: Node) -> bool {
        let is_in_host_code =
            || function.enclosing_function().is_some_and(|it| !self.runs_here(it));
        self.is_device && is_of_lambda(function) && is_in_host_code()
    }

    /// Both constructors and destructors use the destructors of bases and members.
    fn may_destroy_members_of_other_side(&self, function: Node) -> bool {
        let is_trivial = || {
            let members = class_of(function).into_iter().flat_map(Node::children);
            let mut traits = members.filter(|it| it.is("DefinitionData")).flat_map(Node::children);
            traits.any(|it| {
                it.is("Destructor") && words::of(it.text()).any(|word| word == b"trivial")
            })
        };
        // A class with a trivial destructor has only such members.
        let may_belong_to_member =
            |destructor: &Node| destructor.has_flag("trivial") || !is_trivial();
        let destructors = || self.foreign_destructors.iter().copied().filter(may_belong_to_member);
        let may_be_foreign = |part: Node| {
            let (type_, name) = (part.signature(), class_name(part, part.signature()));
            let is_pointer = type_.trim_end_with(char::is_alphabetic).ends_with(b"*");
            let has_virtual_base =
                is_base(part) && name.is_some_and(|it| self.virtual_heirs.contains(it));
            let may_be = |it| name_of_class(it).zip(name).is_none_or(|(a, b)| a == b);
            !is_pointer
                && !type_.ends_with(b"&")
                && !is_anonymous_union(part)
                && (has_virtual_base || destructors().any(may_be))
        };
        // A deleting destructor calls `operator delete`, which may be inherited.
        let may_delete = || destructors().any(|it| it.is("CXXMethodDecl"));
        let has_foreign_part = |class: Node| {
            let mut parts = class.children().filter(|&it| it.is("FieldDecl") || is_base(it));
            may_delete() || parts.any(may_be_foreign)
        };
        function.is_any(&["CXXConstructorDecl", "CXXDestructorDecl"])
            && destructors().next().is_some()
            && class_of(function).is_none_or(has_foreign_part)
    }

    fn uses_other_side(&self, node: Node) -> bool {
        let destroys = node.is_any(&["CXXBindTemporaryExpr", "CXXDeleteExpr", "CXXNewExpr"])
            || node.is_any(&["VarDecl", "ParmVarDecl", "DecompositionDecl"])
                && node.has_flag("destroyed");
        if destroys && !self.foreign_destructors.is_empty()
            || node.is("CXXNewExpr") && self.has_foreign_delete
        {
            true
        } else if node.is_any(&AGGREGATES) {
            // An aggregate uses the destructors of its members. An array's have nodes of their own.
            let type_ = Some(node.signature()).filter(|it| !matches!(it.last(), Some(b']' | b'*')));
            let may_be = |&it: &Node| {
                name_of_class(it)
                    .zip(type_.and_then(|it| class_name(node, it)))
                    .is_none_or(|(a, b)| a == b)
            };
            type_.is_some() && self.foreign_destructors.iter().any(may_be)
        } else if node.is_reference() {
            // Clang clones a built-in function for other address spaces, and the dump omits the
            // clone.
            let is_built_in = || self.is_device && node.quoted().contains_str("'__builtin_amdgcn_");
            node.referent().map_or_else(|| !is_built_in(), |it| self.is_for_other_side(it, node))
        } else if node.is_construction() {
            let (own, signature) = (constructed_class(node), node.signature());
            let may_be =
                |class: Option<&[u8]>| class.zip(own).is_none_or(|(class, own)| class == own);
            self.foreign_constructors.iter().any(|&(class, it)| it == signature && may_be(class))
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
            let is_static_in_host_code = |it| !self.runs_here(it) && declaration.has_flag("static");
            !declaration.children().any(|it| it.is_any(&DEVICE_ATTRIBUTES))
                && (declaration.has_flag("extern")
                    || declaration.enclosing_function().is_none_or(is_static_in_host_code))
        };
        let needs_address = !reference.text().contains_str(" non_odr_use_");
        self.is_device && declaration.is_variable() && needs_address && lies_on_host()
    }

    fn is_unsupported(&self, node: Node, origin: Origin) -> bool {
        match node.kind() {
            // The dump does not show `asm` constraints. Those in the vendor's headers are trusted
            // to be valid for the side that sees them.
            b"GCCAsmStmt" => origin < Origin::Vendor,
            // For OpenMP it is only a warning, which system headers do not show.
            b"CXXThrowExpr" | b"CXXTryStmt" if !self.is_cuda_or_hip => {
                origin == Origin::User || self.shows_system_warnings
            }
            b"CXXThrowExpr" | b"CXXTryStmt" => self.is_device || !self.has_exceptions,
            b"CUDASharedAttr" => !self.is_device,
            b"VAArgExpr" => self.is_device,
            b"StringLiteral" => false,
            // Clang's maths for AMD GPUs has these. Only a missing allocator is a deferred error.
            b"OMPAllocateDecl" => !node.has_child("OMPAllocatorClause"),
            b"OMPAllocatorClause" => false,
            [b'O', b'M', b'P', rest @ ..] => !rest.ends_with(b"Attr"),
            _ => self.is_device && self.is_unsupported_on_device(node, origin),
        }
    }

    fn is_unsupported_on_device(&self, node: Node, origin: Origin) -> bool {
        let quoted = node.quoted();
        let variable = if node.is_reference() { node.referent() } else { Some(node) };
        let is_thread_local =
            |it: Node| it.is_variable() && (it.has_flag("tls") || it.has_flag("tls_dynamic"));
        // Clang folds a variable-length array to a constant size if it can, after it has deferred
        // the error.
        let may_have_had_variable_length = origin < Origin::Toolchain
            && quoted.contains(&b'[')
            && (node.is("FieldDecl") || node.is_variable() && node.has_initialiser());
        variable.is_some_and(is_thread_local)
            || has_variable_length(quoted)
            || may_have_had_variable_length
            || quoted.contains_str("__builtin_amdgcn_") && quoted.contains_str("_lds")
    }
}

/// The nodes of `function`, without the bodies of its lambdas and local classes' functions.
pub(super) fn own_nodes(function: Node) -> impl Iterator<Item = Node> {
    // The dump shows a lambda's body in its class, and then again.
    let is_repeat = |node: Node| node.is("CompoundStmt") && node.parent().is("LambdaExpr");
    function.descendants(move |node| !node.is_function() && !is_repeat(node))
}

fn has_in_signature(function: Node, type_: &str) -> bool {
    ["", "unsigned "].into_iter().any(|sign| {
        let mut parameters = function.children().filter(|it| it.is("ParmVarDecl"));
        function.quoted().starts_with_str(format!(" '{sign}{type_} ("))
            || parameters.any(|it| it.quoted().ends_with_str(format!("'{sign}{type_}'")))
    })
}

fn is_unevaluated(node: Node) -> bool {
    node.ancestors().take_while(|it| !it.is_function()).any(|it| it.is("CXXNoexceptExpr"))
}

fn is_of_lambda(function: Node) -> bool {
    class_of(function).is_some_and(is_lambda_class)
}

fn has_variable_length(type_: &[u8]) -> bool {
    let mut lengths = type_.split_str("[").skip(1);
    lengths.any(|rest| !rest.trim_start_with(|it| it.is_ascii_digit()).starts_with(b"]"))
}
