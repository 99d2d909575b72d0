//! Guards the instances of function templates that may have a warning waiting for their first use.
//!
//! Clang holds back what it would warn of while it substitutes deduced arguments into a signature,
//! until overload resolution chooses that instance (`SuppressedDiagnostics`). It does not save that.

use anyhow::Result;
use offcc_cc1::Meaning;

use super::ast::{Ast, Node};
use crate::pass::Pass;
use crate::pch::{self, AttributeModel, Model, Parts};

/// A function that is guarded like those instances, for the probe.
pub(super) const GUARDED: &str = "__offcc_guarded";
const CONDITION: &str = "__offcc_condition";
const WITH: &str = "__offcc_with";
const WITHOUT: &str = "__offcc_without";

/// The instances that were deduced but not chosen.
pub(super) fn instances<'a>(ast: &'a Ast, pass: &Pass) -> Vec<Node<'a>> {
    let is_instance = |it: &Node| it.parent().is("FunctionTemplateDecl") && !it.is_in_template();
    let is_chosen = |it: &Node| it.is_marked("used") || it.is_marked("referenced");
    let functions = ast.nodes().filter(|it| it.is_function() && !pass.has(Meaning::NoWarnings));
    functions.filter(|it| is_instance(it) && !is_chosen(it)).collect()
}

/// The declarations that [`guard`] needs at the end of a preamble.
pub(super) fn epilogue(pass: &Pass) -> String {
    if pass.release() != Some(22) {
        return String::new();
    }
    format!(
        "
        #if __cplusplus >= 201103L
        constexpr bool {CONDITION}() {{ return false; }}
        void {WITH}() __attribute__((__diagnose_if__({CONDITION}(), \"\", \"warning\")));
        void {WITHOUT}(); void {GUARDED}();
        #endif
        "
    )
}

/// Makes a pass stop if it chooses one of `instances`, and returns whether the probe must try that
/// on [`GUARDED`]. Other releases than Clang 22 stop as soon as they consider one.
pub(super) fn guard(
    file: &mut Vec<u8>,
    ast: &Ast,
    model: Model,
    mut instances: Vec<u64>,
    parts: &mut Parts,
) -> Result<bool> {
    let Some(condition) = condition(ast).filter(|_| !instances.is_empty()) else {
        parts.declarations.extend(instances);
        return Ok(false);
    };
    instances.push(ast.id_of(GUARDED)?);
    let attribute = AttributeModel { without: ast.id_of(WITHOUT)?, with: ast.id_of(WITH)? };
    pch::add_attribute(file, model, attribute, &instances)?;
    parts.definitions.push(condition);
    Ok(true)
}

pub(super) fn condition(ast: &Ast) -> Option<u64> {
    ast.id_of(CONDITION).ok()
}
