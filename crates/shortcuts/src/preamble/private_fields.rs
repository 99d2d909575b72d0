//! Finds the fields that `-Wunused-private-field` may report once a source completes their class.
//!
//! The warning waits until all of a class's members and friends are defined, and a precompiled
//! header forgets the fields that were waiting.

use bstr::ByteSlice;
use foldhash::HashSet;
use offcc_cc1::Meaning;

use super::ast::{Ast, Node};
use super::classes::is_lambda_class;
use crate::pass::Pass;

const GROUPS: [&str; 5] = ["everything", "all", "most", "unused", "unused-private-field"];

/// Whether the warning may be on. `by_pragma` has the `-W` flags that the headers' pragmas turn on.
pub(super) fn may_be_reported(pass: &Pass, by_pragma: &[Vec<u8>]) -> bool {
    let warnings = pass.options.with(Meaning::Warning);
    let mut effects = warnings.filter_map(|flag| effect_of(flag.as_encoded_bytes()));
    effects.next_back() == Some(true) || by_pragma.iter().any(|flag| effect_of(flag).is_some())
}

/// Whether `flag` turns the warning on or off. `None` if it does not affect it.
fn effect_of(flag: &[u8]) -> Option<bool> {
    let name = flag.to_str().ok()?.strip_prefix("-W")?;
    let starts = ["error=", "fatal-errors=", "no-"];
    let group = starts.iter().find_map(|start| name.strip_prefix(start)).unwrap_or(name);
    GROUPS.contains(&group).then(|| !name.starts_with("no-"))
}

pub(super) fn unused<'a>(ast: &'a Ast) -> Vec<Node<'a>> {
    // A defaulted function uses every field, and does not count.
    let is_use = |it: &Node| {
        it.is("MemberExpr") && it.enclosing_function().is_none_or(|it| !it.has_flag("default"))
    };
    let used: HashSet<_> =
        ast.nodes().filter(is_use).filter_map(Node::referent).map(Node::index).collect();
    let classes = ast.nodes().filter(|&it| is_parsed_class(it) && !has_template_friend(it));
    let fields = classes.flat_map(private_members).filter(|it| it.is("FieldDecl"));
    fields.filter(|it| !it.has_child("UnusedAttr") && !used.contains(&it.index())).collect()
}

/// The positions of the first declarations of the member functions that have a definition.
pub(super) fn defined_members(ast: &Ast) -> HashSet<usize> {
    let is_defined = |it: &Node| it.has_body() || it.has_flag("default") || it.has_flag("delete");
    let members = ast.nodes().filter(|it| it.is("CXXMethodDecl"));
    members.filter(is_defined).map(|it| it.canonical().index()).collect()
}

/// A member function of `class` that is not among the `defined`. So that only its definition looks
/// it up, this picks one whose name no header uses, and prefers a private one.
pub(super) fn undefined_member<'a>(class: Node<'a>, defined: &HashSet<usize>) -> Option<Node<'a>> {
    let members = || class.children().filter(|it| it.is("CXXMethodDecl"));
    let is_used = |it: Node| it.is_marked("used") || it.is_marked("referenced");
    let used = HashSet::from_iter(members().filter(|&it| is_used(it)).map(Node::name));
    let is_suitable = |it: &Node| {
        !defined.contains(&it.index())
            && !it.has_flag("pure")
            && !it.has_flag("virtual")
            && !it.has_child("AliasAttr")
            && it.name().is_some()
            && !used.contains(&it.name())
    };
    let private = private_members(class).filter(|it| it.is("CXXMethodDecl"));
    private.chain(members()).find(is_suitable)
}

fn private_members(class: Node) -> impl Iterator<Item = Node> {
    let mut is_private = class.is_marked("class");
    class.children().filter(move |member| {
        if member.is("AccessSpecDecl") {
            is_private = member.text().ends_with(b" private");
        }
        is_private
    })
}

/// Clang adds only parsed fields to `UnusedPrivateFields`, and none of an instantiation.
fn is_parsed_class(class: Node) -> bool {
    let is_instance = |it: Node| it.parent().kind().ends_with_str("TemplateDecl");
    class.is_any(&["CXXRecordDecl", "ClassTemplateSpecializationDecl"])
        && !class.is_in_template()
        && !is_lambda_class(class)
        && !class.ancestors().chain([class]).any(is_instance)
}

/// Clang never takes such a class to be fully defined, so it reports none of its fields.
fn has_template_friend(class: Node) -> bool {
    let friends = class.children().filter(|it| it.is("FriendDecl"));
    friends
        .flat_map(Node::children)
        .any(|it| it.is_any(&["ClassTemplateDecl", "FunctionTemplateDecl"]))
}
