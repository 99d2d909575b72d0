//! Finds the variables whose initialiser needs a constant that is defined only later.
//!
//! A plain pass remembers that it could not evaluate such an initialiser. A precompiled header does
//! not save that, so a pass from one tries again, succeeds, and gives other code.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::ast::{Ast, Node};
use super::classes::constructed_class;
use super::deferred::own_nodes;
use super::words;

/// The position of a definition that the preamble lacks.
const NEVER: usize = usize::MAX;

pub(super) fn evaluated_too_early<'a>(ast: &'a Ast) -> Vec<Node<'a>> {
    let constants = Constants::new(ast);
    let variables = ast.nodes().filter(|&it| is_evaluated_once(it) && !it.is_in_template());
    let is_too_early = |&variable: &Node| {
        // Clang parses the bodies of member functions only at the end of the outermost class.
        let class = outermost_class(variable).filter(|_| variable.enclosing_function().is_none());
        constants.used_by(variable).any(|used| {
            let is_unparsed =
                used.is_function() && class.is_some() && outermost_class(used) == class;
            let ready_at = constants.ready_at.get(&used.index());
            ready_at.is_some_and(|&position| is_unparsed || position >= variable.end())
        })
    };
    variables.filter(is_too_early).collect()
}

/// The `constexpr` functions and `const` variables, each by its first declaration.
struct Constants<'a> {
    /// The position in the dump from which a constant and everything that it uses are defined.
    ready_at: HashMap<usize, usize>,
    constructors: HashMap<&'a [u8], Vec<Node<'a>>>,
}

impl<'a> Constants<'a> {
    fn new(ast: &'a Ast) -> Self {
        let mut this = Self { ready_at: HashMap::default(), constructors: HashMap::default() };
        // An instantiation is dumped with its template's first declaration, however late the
        // definition is.
        let late_templates = ast.nodes().filter(|&it| {
            it.is_function() && it.is_in_template() && it.has_body() && it.canonical() != it
        });
        let (mut late_by_name, mut late_by_pattern) = (HashMap::default(), HashMap::default());
        for definition in late_templates {
            late_by_name.insert(definition.name(), definition.index());
            late_by_pattern.insert(definition.canonical().index(), definition.index());
        }
        let mut bodies = Vec::new();
        for constant in ast.nodes().filter(|&it| is_constant(it) && !it.is_in_template()) {
            let ready_at = this.ready_at.entry(constant.canonical().index()).or_insert(NEVER);
            if constant.has_body() || constant.has_initialiser() {
                let is_first_declaration = constant.canonical() == constant;
                let position = if is_in_instance(constant) {
                    let late = match pattern_outside_classes(constant) {
                        Some(pattern) => late_by_pattern.get(&pattern.canonical().index()),
                        None => late_by_name.get(&constant.name()),
                    };
                    late.copied().unwrap_or(0)
                } else if is_first_declaration && outermost_class(constant).is_none() {
                    // Outside a class, nothing can use a name before its first declaration.
                    0
                } else {
                    constant.index()
                };
                *ready_at = position.min(*ready_at);
                bodies.extend(constant.is_function().then_some(constant));
            }
            if constant.is("CXXConstructorDecl") {
                this.constructors
                    .entry(constant.signature())
                    .or_default()
                    .push(constant.canonical());
            }
        }
        this.wait_for_callees(&bodies);
        this
    }

    /// Makes each function ready no sooner than all that it uses.
    fn wait_for_callees(&mut self, bodies: &[Node<'a>]) {
        let mut users = HashMap::<_, Vec<_>>::default();
        for &function in bodies {
            for constant in self.used_by(function) {
                users.entry(constant.index()).or_default().push(function.canonical().index());
            }
        }
        let mut latest_first = Vec::from_iter(self.ready_at.clone());
        latest_first.sort_by_key(|&(_, position)| Reverse(position));
        for (constant, position) in latest_first {
            let mut pending = vec![constant];
            while let Some(next) = pending.pop() {
                self.ready_at.entry(next).and_modify(|it| *it = position.max(*it));
                pending.extend(users.remove(&next).unwrap_or_default());
            }
        }
    }

    fn used_by(&self, user: Node<'a>) -> impl Iterator<Item = Node<'a>> {
        own_nodes(user).flat_map(|node| {
            let referent =
                node.is_reference().then(|| node.referent()).flatten().map(Node::canonical);
            let candidates =
                self.constructors.get(node.signature()).filter(|_| node.is_construction());
            let is_of_class = move |it: &Node| {
                it.name().zip(constructed_class(node)).is_none_or(|(name, class)| name == class)
            };
            candidates.into_iter().flatten().copied().filter(is_of_class).chain(referent)
        })
    }
}

fn is_constant(declaration: Node) -> bool {
    if !declaration.is_function() {
        // Clang never takes a weak variable's value.
        return declaration.is_variable()
            && is_const(declaration)
            && !declaration.has_child("WeakAttr")
            && (declaration.has_flag("extern") || declaration.enclosing_function().is_none());
    }
    // Clang needs no body for built-in functions, such as `std::move`, or for defaulted ones.
    let is_supplied = declaration.has_child("BuiltinAttr")
        || declaration.has_flag("default")
        || declaration.is_marked("implicit");
    declaration.is_marked("constexpr") && !is_supplied
}

/// Whether Clang caches a failed evaluation of this variable. That of a `constexpr` one cannot have
/// failed.
fn is_evaluated_once(node: Node) -> bool {
    let is_static = || node.has_flag("static") || node.enclosing_function().is_none();
    node.is_variable()
        && node.has_initialiser()
        && !node.has_flag("constexpr")
        && (is_const(node) || is_static())
}

/// A reference counts, since its value is as fixed as a constant's.
fn is_const(variable: Node) -> bool {
    let type_ = variable.quoted();
    words::of(type_).any(|word| word == b"const") || type_.contains(&b'&')
}

/// The function that `instance` is made from, if the dump shows that. It does not for a member of a
/// class template, or for a friend.
fn pattern_outside_classes(instance: Node) -> Option<Node> {
    let template = Some(instance.parent()).filter(|it| it.is("FunctionTemplateDecl"))?;
    let is_free = template.ancestors().all(|it| it.is_any(&["NamespaceDecl", "LinkageSpecDecl"]));
    template.children().find(|it| it.is_function()).filter(|_| is_free)
}

fn is_in_instance(declaration: Node) -> bool {
    declaration.ancestors().any(|it| it.kind().ends_with(b"TemplateDecl"))
}

/// The outermost class around `member`. `None` in an instantiation too, whose members are
/// instantiated on demand.
fn outermost_class(member: Node) -> Option<Node> {
    let classes = member
        .ancestors()
        .filter(|it| it.is_any(&["CXXRecordDecl", "ClassTemplateSpecializationDecl"]));
    classes.last().filter(|&class| !is_in_instance(class))
}
