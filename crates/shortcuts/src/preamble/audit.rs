//! Checks the declarations of a precompiled header in the output of `-ast-dump-all`, and poisons
//! those that would behave differently than in a plain pass.
//!
//! Clang stops with a fatal error if it loads a poisoned declaration (see `pch/poison.rs`), and the
//! plain pass then runs. `docs/preamble-guards.md` lists what a precompiled header loses.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};

use super::ast::{Ast, Node};
use super::debug_info::{self, DebugInfo};
use super::deferred::{Deferred, Origin, Target};
use super::variables::{self, LazyVariables};
use super::{constants, constructors, private_fields, prune, suppressed, unnamed};
use crate::pass::Pass;
use crate::pch::{self, AddedAttributes, Lists, Model, Parts};

pub(super) const UNKNOWN_LAYOUT: &str = "this Clang's precompiled headers have an unknown layout";
const MODEL: &str = "__offcc_poisoned";
const INNER: &str = "__offcc_inner";
/// A function that calls a poisoned one in a dead branch, for the probe.
pub(super) const CALLER: &str = "__offcc_caller";

/// Attributes that fill a table which Clang does not save, or that make multiversioned functions,
/// whose order depends on when Clang meets them.
const UNSAVED_ATTRIBUTES: [&str; 7] = [
    "SectionAttr",
    "TypeTagForDatatypeAttr",
    "TargetClonesAttr",
    "TargetVersionAttr",
    "CPUDispatchAttr",
    "CPUSpecificAttr",
    "IFuncAttr",
];

/// The source text that ends each preamble: the [`Model`] for poisoning, and [`CALLER`].
///
/// For CUDA and HIP, Clang's `DeferredDiagnosticsEmitter` loads every reachable function, which is
/// what triggers the poison. It runs only if the pass has a deferred diagnostic, so the epilogue
/// leaves a pending instantiation that has one.
pub(super) fn epilogue(pass: &Pass) -> String {
    let both = host_device_attribute(pass);
    let deferral = format!(
        "void __offcc_host(); __attribute__((device)) void __offcc_device();
        template <class> {both} void __offcc_defer() {{ ::__offcc_host(); ::__offcc_device(); }}
        static __inline__ {both} void __offcc_request() {{ __offcc_defer<int>(); }}"
    );
    format!(
        "#pragma clang diagnostic push
        #pragma clang diagnostic ignored \"-Weverything\"
        static __inline__ {both} void {MODEL}(void) {{
            if (0) {{ int __offcc_outer = ({{ int {INNER}; 0; }}); }}
        }}
        static __inline__ {both} void {CALLER}(void) {{ if (0) {MODEL}(); }}
        {}{}{}
        #pragma clang diagnostic pop\n",
        if pass.is_cuda_or_hip() { &deferral } else { "" },
        suppressed::epilogue(pass),
        if pass.has_full_debug_info() { debug_info::epilogue() } else { String::new() }
    )
}

pub(super) fn host_device_attribute(pass: &Pass) -> &'static str {
    if pass.is_cuda_or_hip() { "__attribute__((host, device))" } else { "" }
}

pub(super) struct Findings {
    pub(super) lazy_variables: LazyVariables,
    /// Whether each pass must read [`debug_info::va_list_text`].
    pub(super) needs_va_list: bool,
    /// The functions that stop a pass which chooses them.
    pub(super) guarded: AddedAttributes,
}

/// Edits the precompiled header `file`, whose dump is `ast`. An error is the reason for refusing
/// it. `warnings` has the `-W` flags that its pragmas turn on.
pub(super) fn audit(
    file: &mut Vec<u8>,
    ast: &Ast,
    pass: &Pass,
    warnings: &[Vec<u8>],
) -> Result<Findings> {
    check_attributes(ast)?;
    check_defaulted_members(ast)?;
    let instances = instances_with_hidden_warnings(file, ast, pass)?;
    let mut declarations = Vec::new();
    if private_fields::may_be_reported(pass, warnings) {
        declarations = members_that_complete_classes(file, ast, pass)?;
    }
    let mut lists = Lists::read(file).context(UNKNOWN_LAYOUT)?;
    let eager: HashSet<_> = lists.eager.iter().copied().collect();
    let is_lazy = |node: &Node| node.id().is_some_and(|id| !eager.contains(&id));

    let lazy = Vec::from_iter(variables::globals(ast).filter(is_lazy));
    let of_host_code =
        Vec::from_iter(variables::device_variables_of_host_code(ast).filter(is_lazy));
    let is_nameless = lazy.iter().chain(&of_host_code).any(|&it| variables::hides_its_name(it));
    ensure!(!is_nameless, "its headers have a variable whose symbol does not show its name");

    let mut definitions = with_deferred_diagnostics(file, ast, pass, &lists)?;
    definitions.extend(unnamed::numbered_by_use(ast).filter(is_lazy).filter_map(Node::id));
    let variables =
        Vec::from_iter(constants::evaluated_too_early(ast).into_iter().filter_map(Node::id));

    let model = Model { function: ast.id_of(MODEL)?, inner: ast.id_of(INNER)? };
    let caller = ast.id_of(CALLER)?;
    // Clang would load these at the start.
    let own = [
        Some(model.function),
        Some(caller),
        ast.id_of(debug_info::REST).ok(),
        suppressed::condition(ast),
    ];
    lists.checked.retain(|&id| !own.contains(&Some(id)));
    if pass.is_device() && pass.has_openmp() {
        poison_openmp_callers(ast, &mut lists, &mut definitions)?;
    }
    prune::prune(file, &mut lists, pass);
    let debug_info = order_eager_declarations(ast, &mut lists, pass);
    lists.write(file).context(UNKNOWN_LAYOUT)?;
    let never_empty = constructors::never_empty(ast);
    let mut parts =
        Parts { declarations, functions: definitions, never_empty, definitions: variables };
    let guarded =
        suppressed::guard(file, ast, model, instances, &mut parts).context(UNKNOWN_LAYOUT)?;
    if let Some(debug_info) = &debug_info {
        debug_info.write(file, ast, model).context(UNKNOWN_LAYOUT)?;
    }
    pch::poison(file, model, &parts).context(UNKNOWN_LAYOUT)?;
    Ok(Findings {
        lazy_variables: LazyVariables::new(&lazy, &of_host_code),
        needs_va_list: debug_info.is_some_and(|it| it.needs_va_list()),
        guarded,
    })
}

fn check_attributes(ast: &Ast) -> Result<()> {
    let is_default_version = |it: Node| it.is("TargetAttr") && it.text().contains_str("default");
    if let Some(node) =
        ast.nodes().find(|&it| it.is_any(&UNSAVED_ATTRIBUTES) || is_default_version(it))
    {
        bail!("its headers have an attribute that is not saved, {}", node.kind().as_bstr());
    }
    Ok(())
}

/// Refuses a function that is `= default` for only the host or only the device.
/// `SpecialMemberCache` keeps the result of overload resolution for whichever side asked first, and
/// is not saved.
fn check_defaulted_members(ast: &Ast) -> Result<()> {
    let is_written =
        |it: Node| it.kind().starts_with(b"CUDA") && !it.text().ends_with(b" Implicit");
    let is_one_sided = |it: Node| Target::of(it) != Target::Both && it.children().any(is_written);
    let is_defaulted = |it: &Node| it.has_flag("default") || it.has_flag("default_delete");
    let mut defaulted = ast.nodes().filter(|it| it.is_function()).filter(is_defaulted);
    let has_one = defaulted.any(|it| !it.is_in_template() && is_one_sided(it));
    ensure!(!has_one, "its headers default a function for one side alone");
    Ok(())
}

/// The IDs of those [`suppressed::instances`] whose warnings would be shown.
fn instances_with_hidden_warnings(file: &[u8], ast: &Ast, pass: &Pass) -> Result<Vec<u64>> {
    let instances = suppressed::instances(ast, pass);
    let headers = system_headers(file, &instances, |it| it.children().collect())?;
    let shown =
        instances.into_iter().zip(headers).filter(|(_, header)| shows_warnings(header, pass));
    Ok(shown.filter_map(|(instance, _)| instance.id()).collect())
}

fn shows_warnings(system_header: &Option<PathBuf>, pass: &Pass) -> bool {
    system_header.is_none() || pass.shows_system_warnings()
}

/// For each class with an unused private field, a member that a source must define before Clang
/// would report that field.
fn members_that_complete_classes(file: &[u8], ast: &Ast, pass: &Pass) -> Result<Vec<u64>> {
    // If a field's name comes from a macro, its class or namespace shows which header it is in.
    let fields = private_fields::unused(ast);
    let headers = system_headers(file, &fields, |it| it.ancestors().collect())?;
    let shown = fields.iter().zip(&headers).filter(|(_, header)| shows_warnings(header, pass));
    let defined = private_fields::defined_members(ast);
    let member = |field: &Node| {
        private_fields::undefined_member(field.parent(), &defined).and_then(Node::id).with_context(
            || {
                let name = field.name().unwrap_or_default().as_bstr();
                format!(
                    "-Wunused-private-field may report the private field '{name}' of its headers"
                )
            },
        )
    };
    shown.map(|(field, _)| member(field)).collect()
}

/// The system header that holds each of `declarations`, or `None` for the user's files. If a name
/// comes from a macro, the header of its `neighbours` is used.
fn system_headers<'a>(
    file: &[u8],
    declarations: &[Node<'a>],
    neighbours: impl Fn(Node<'a>) -> Vec<Node<'a>>,
) -> Result<Vec<Option<PathBuf>>> {
    let ids = |&node: &Node<'a>| {
        Vec::from_iter([node].into_iter().chain(neighbours(node)).filter_map(Node::id))
    };
    let ids = Vec::from_iter(declarations.iter().map(ids));
    let names = pch::system_headers_of(file, &ids.concat()).context(UNKNOWN_LAYOUT)?;
    let mut names = names.into_iter();
    let prefer_named = |one: Vec<u8>, other| if one.is_empty() { other } else { one };
    let first = |ids: &Vec<u64>| names.by_ref().take(ids.len()).flatten().reduce(prefer_named);
    Ok(ids.iter().map(first).map(|name| Some(OsString::from_vec(name?).into())).collect())
}

fn with_deferred_diagnostics(
    file: &[u8],
    ast: &Ast,
    pass: &Pass,
    lists: &Lists,
) -> Result<BTreeSet<u64>> {
    let deferred = Deferred::new(ast, pass);
    // `lists.checked` has all functions of this side except the implicitly defined ones. Any that
    // the dump does not show are poisoned.
    let mut unseen: BTreeSet<_> = lists.checked.iter().copied().collect();
    let mut functions = Vec::new();
    for (node, id) in ast.nodes().filter_map(|node| Some((node, node.id()?))) {
        let is_listed = unseen.remove(&id);
        let has_code = || !node.is_in_template() && deferred.runs_here(node);
        if node.is_function() && (is_listed || has_code()) && node.has_body() {
            functions.push(node);
        }
    }
    let headers = system_headers(file, &functions, |function| {
        let neighbours = function.children().chain([function.parent()]);
        neighbours.filter(|it| it.is_any(&["ParmVarDecl", "LinkageSpecDecl"])).collect()
    })?;
    let mut found = unseen;
    for (function, header) in functions.into_iter().zip(headers) {
        let origin = match header {
            None => Origin::User,
            Some(path) if pass.is_vendors_header(&path) => Origin::Vendor,
            Some(path) if pass.is_toolchain_header(&path) => Origin::Toolchain,
            Some(_) => Origin::System,
        };
        found.extend(function.id().filter(|_| deferred.may_be_in(function, origin)));
    }
    Ok(found)
}

/// For OpenMP, `DeferredDiagnosticsEmitter` walks every listed function and its callees, emitted or
/// not, and would always reach the poison. So poison the callers too, and take all of them off the
/// list.
fn poison_openmp_callers(ast: &Ast, lists: &mut Lists, poisoned: &mut BTreeSet<u64>) -> Result<()> {
    let definitions =
        ast.nodes().filter(|it| it.is_function() && !it.is_in_template() && it.has_body());
    let (mut callers, mut pending) = (HashMap::<_, Vec<_>>::default(), Vec::new());
    for (function, id) in definitions.filter_map(|it| Some((it, it.id()?))) {
        // The search visits each function once, so what it reports depends on where it starts.
        ensure!(!lists.eager.contains(&id), "its headers define a function that is not inline");
        let nodes = function.descendants(|_| true);
        let callees =
            nodes.filter_map(|it| if it.is_reference() { it.referent() } else { Some(it) });
        for callee in callees.filter(|it| it.is_function()) {
            callers.entry(callee.canonical().index()).or_default().push((function, id));
        }
        pending.extend(poisoned.contains(&id).then_some(function));
    }
    while let Some(callee) = pending.pop() {
        let callers = callers.remove(&callee.canonical().index()).unwrap_or_default();
        pending.extend(callers.into_iter().filter(|(_, id)| poisoned.insert(*id)).map(|it| it.0));
    }
    lists.checked.retain(|id| !poisoned.contains(id));
    Ok(())
}

/// Orders the eagerly loaded declarations so that `CodeGenModule` sees what it does in a plain
/// pass: first the inline functions, which it may call by symbol alone, then the other definitions
/// in source order.
fn order_eager_declarations(ast: &Ast, lists: &mut Lists, pass: &Pass) -> Option<DebugInfo> {
    let mut positions = HashMap::default();
    for (node, id) in ast.nodes().filter_map(|node| Some((node, node.id()?))) {
        positions.entry(id).or_insert(node.index());
    }
    let with_position = |&id| (positions.get(&id).copied().unwrap_or(0), id);
    let mut definitions = Vec::from_iter(lists.eager.iter().map(with_position));
    definitions.sort_by_key(|it| it.0);
    let debug_info = pass.has_full_debug_info().then(|| DebugInfo::new(ast, &mut definitions));
    let eager: HashSet<_> = lists.eager.iter().collect();
    let inline = lists.checked.iter().filter(|id| !eager.contains(id)).copied();
    lists.eager = inline.chain(definitions.iter().map(|it| it.1)).collect();
    debug_info
}
