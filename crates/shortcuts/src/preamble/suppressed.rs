//! Guards the instances of function templates that may have a warning waiting for their first use.
//!
//! Clang holds back what it would warn of while it substitutes deduced arguments into a signature,
//! until overload resolution chooses that instance (`SuppressedDiagnostics`). It does not save that.

use anyhow::Result;
use bstr::ByteSlice;
use offcc_cc1::Meaning;

use super::ast::{Ast, Node};
use crate::pass::Pass;
use crate::pch::{AddedAttributes, AttributeModel, ID_PLACEHOLDER, Model, Parts};

/// A function that is guarded like those instances, for the probe.
pub(super) const GUARDED: &str = "__offcc_guarded";
const CONDITION: &str = "__offcc_condition";
const WARNING: &str = "__offcc_warning";
const FATAL: &str = "__offcc_fatal";
const WITHOUT: &str = "__offcc_without";
/// Starts the warning that a guarded function raises before it stops the pass.
const MESSAGE: &str = "offcc instance ";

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
        void {WARNING}() __attribute__((__diagnose_if__(true, \"{MESSAGE}{ID_PLACEHOLDER}\", \"warning\")));
        void {FATAL}() __attribute__((__diagnose_if__({CONDITION}(), \"\", \"warning\")));
        void {WITHOUT}(); void {GUARDED}();
        #endif
        "
    )
}

/// Makes a pass stop if it chooses one of `instances`, or [`GUARDED`]. Other releases
/// than Clang 22 stop as soon as they consider one.
pub(super) fn guard(
    file: &mut Vec<u8>,
    ast: &Ast,
    model: Model,
    mut instances: Vec<u64>,
    parts: &mut Parts,
) -> Result<AddedAttributes> {
    let Some(condition) = condition(ast).filter(|_| !instances.is_empty()) else {
        parts.declarations.extend(instances);
        return Ok(AddedAttributes::default());
    };
    instances.push(ast.id_of(GUARDED)?);
    // The dump may show an instance twice.
    instances.sort_unstable();
    instances.dedup();
    let (without, warning, fatal) = (ast.id_of(WITHOUT)?, ast.id_of(WARNING)?, ast.id_of(FATAL)?);
    parts.definitions.push(condition);
    AddedAttributes::write(file, model, AttributeModel { without, warning, fatal }, &instances)
}

/// The instance at which a pass has stopped, if it has `printed` that instance's warning.
///
/// It then chose the instance for the first time, and where warnings are shown. So a plain pass of
/// the same source prints there all that waits for that instance.
pub(super) fn stopped_at(printed: &[u8]) -> Option<u64> {
    let digits = printed.split_once_str(MESSAGE)?.1.get(..ID_PLACEHOLDER.len())?;
    digits.to_str().ok()?.parse().ok()
}

pub(super) fn condition(ast: &Ast) -> Option<u64> {
    ast.id_of(CONDITION).ok()
}
