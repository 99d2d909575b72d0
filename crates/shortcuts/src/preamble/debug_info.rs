//! Makes the full debug information of a pass from a preamble that of a plain pass.

use std::collections::HashSet;

use anyhow::Result;
use bstr::ByteSlice;

use super::ast::{Ast, Node};
use crate::pch::{self, Import, Model};

/// How many empty declarations end a preamble, each of which can become an [`Import`].
const MOST_IMPORTS: usize = 64;
const USINGS: [&str; 4] =
    ["UsingDecl", "UsingDirectiveDecl", "UsingEnumDecl", "NamespaceAliasDecl"];
/// The function whose body loads [`DebugInfo::after_va_list`].
pub(super) const REST: &str = "__offcc_rest";

/// What a pass reads after a preamble whose headers need `va_list` to be complete.
///
/// That type is built in, so Clang does not save this. Its fields have no location, and get the line
/// that code generation was at. So this comes at the same point among the definitions.
pub(super) fn va_list_text() -> String {
    format!(
        "#pragma clang diagnostic push
        #pragma clang diagnostic ignored \"-Weverything\"
        static __inline__ void __offcc_resume(void) {{ __builtin_va_list __offcc_list; {REST}(); }}
        #pragma clang diagnostic pop\n"
    )
}

/// The declarations that [`DebugInfo`] needs at the end of a preamble.
pub(super) fn epilogue() -> String {
    // Semicolons on one line would be one declaration.
    let empty = ";\n".repeat(MOST_IMPORTS);
    format!("static __inline__ void {REST}(void) {{}}{empty}")
}

pub(super) struct DebugInfo {
    imports: Vec<Import>,
    /// What is handed over after `va_list` is complete. `None` if the headers do not need that.
    after_va_list: Option<Vec<u64>>,
}

impl DebugInfo {
    /// `eager` has the position in `ast` and the ID of what is handed over at the start, in order.
    /// This adds the `using` declarations, and takes out what has to wait for `va_list`.
    pub(super) fn new(ast: &Ast, eager: &mut Vec<(usize, u64)>) -> Self {
        let va_list = first_need_of_va_list(ast);
        let run_of = |node: &Node| {
            let is_late = va_list.is_some_and(|it| it <= node.index());
            (eager.partition_point(|it| it.0 < node.index()), is_late)
        };
        let empty =
            Vec::from_iter(ast.nodes().filter(|it| it.is("EmptyDecl")).filter_map(Node::id));
        let mut free_ids = empty.into_iter().rev().take(MOST_IMPORTS);
        let (mut imports, mut added) = (Vec::<Import>::new(), Vec::new());
        for run in usings(ast).chunk_by(|a, b| run_of(a) == run_of(b)) {
            let declarations = Vec::from_iter(run.iter().filter_map(|it| it.id()));
            if let Some(id) = free_ids.next() {
                imports.push(Import { id, declarations });
                added.push((run[0].index(), id));
            } else if let Some(last) = imports.last_mut() {
                // These come too early. If that matters, the probe sees it.
                last.declarations.extend(declarations);
            }
        }
        eager.extend(added);
        eager.sort_by_key(|it| it.0);
        let late = va_list.map(|at| eager.split_off(eager.partition_point(|it| it.0 < at)));
        Self { imports, after_va_list: late.map(|late| late.iter().map(|it| it.1).collect()) }
    }

    pub(super) fn needs_va_list(&self) -> bool {
        self.after_va_list.is_some()
    }

    /// This comes after [`pch::Lists::write`].
    pub(super) fn write(&self, file: &mut Vec<u8>, ast: &Ast, model: Model) -> Result<()> {
        let ids = |is_wanted: fn(Node) -> bool| -> HashSet<u64> {
            ast.nodes().filter(|&it| is_wanted(it)).filter_map(Node::id).collect()
        };
        pch::load_with_fields(file, &ids(|it| it.is_variable()), &ids(|it| it.is("FieldDecl")))?;
        pch::add_imports(file, &self.imports)?;
        let Some(late) = self.after_va_list.as_ref().filter(|it| !it.is_empty()) else {
            return Ok(());
        };
        pch::load_with_body(file, model, ast.id_of(REST)?, late)
    }
}

/// The `using` declarations and namespace aliases outside functions and classes. Each has an entry
/// in the debug information.
fn usings<'a>(ast: &'a Ast) -> Vec<Node<'a>> {
    let is_in_namespace =
        |it: Node| it.ancestors().all(|it| it.is_any(&["NamespaceDecl", "LinkageSpecDecl"]));
    // The parser does not hand over the directive that an unnamed namespace implies.
    let is_handed_over = |it: Node| it.ancestors().next().is_some() || !it.is_marked("implicit");
    ast.nodes()
        .filter(|&it| it.is_any(&USINGS) && is_in_namespace(it) && is_handed_over(it))
        .collect()
}

/// The position of the top-level declaration that has the first object of type `va_list`. The probe
/// shows whether this is right.
fn first_need_of_va_list(ast: &Ast) -> Option<usize> {
    let is_object = |it: &Node| it.is("FieldDecl") || it.is_variable() && !it.has_flag("extern");
    let is_va_list = |it: &Node| {
        ["__va_list_tag[1]", "__va_list"].iter().any(|end| it.signature().ends_with_str(end))
    };
    let first = ast.nodes().filter(is_object).find(is_va_list)?;
    Some(first.ancestors().last().unwrap_or(first).index())
}
