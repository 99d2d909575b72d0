//! Finds the constructors that CUDA does not count as empty, whatever their bodies are.
//!
//! Only `SemaCUDA::isEmptyConstructor` asks whether a constructor's body has statements without
//! walking it. It also wants no parameters and, except in a union, no initialiser but other empty
//! constructors.

use std::collections::HashSet;

use super::ast::{Ast, Node};
use super::classes::{class_of, constructed_class};

/// Their IDs.
pub(super) fn never_empty(ast: &Ast) -> HashSet<u64> {
    // One that is used may have its body only at the end of the pass.
    let is_needed = |it: &Node| it.has_body() || it.is_marked("used") || it.is_marked("referenced");
    let constructors = ast.nodes().filter(|it| it.is("CXXConstructorDecl") && !it.is_in_template());
    let mut may_be_empty = Vec::from_iter(constructors.filter(is_needed));
    let classes = HashSet::<_>::from_iter(may_be_empty.iter().filter_map(|it| it.name()));
    let mut found = HashSet::new();
    loop {
        // The dump does not say which constructor an initialiser calls, so they are matched by class.
        let doubtful = HashSet::<_>::from_iter(may_be_empty.iter().filter_map(|it| it.name()));
        let does_work = |initialiser: Node| {
            let is_known = |class| classes.contains(class) && !doubtful.contains(class);
            let mut values = initialiser.children();
            values.any(|it| !it.is_construction() || constructed_class(it).is_some_and(is_known))
        };
        let is_never_empty = |constructor: &mut Node| {
            let mut parts = constructor.children();
            let is_of_class = class_of(*constructor).is_some_and(|it| !it.is_marked("union"));
            !constructor.has_flag("trivial")
                && parts.any(|it| {
                    it.is("ParmVarDecl")
                        || is_of_class && it.is("CXXCtorInitializer") && does_work(it)
                })
        };
        let new = Vec::from_iter(may_be_empty.extract_if(.., is_never_empty));
        if new.is_empty() {
            return found;
        }
        found.extend(new.into_iter().filter_map(Node::id));
    }
}
