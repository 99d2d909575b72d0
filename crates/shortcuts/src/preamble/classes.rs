//! Relates members and types to their classes. The dump gives a type only as text, so classes are
//! matched by name.

use bstr::ByteSlice;
use foldhash::HashSet;

use super::ast::{Ast, Node};
use super::words;

/// Stands for the name of a lambda's class or another that has none.
const UNNAMED: &[u8] = b"()";

pub(super) fn class_of(member: Node) -> Option<Node> {
    member.canonical().ancestors().find(|it| !it.is("FunctionTemplateDecl"))
}

pub(super) fn is_lambda_class(class: Node) -> bool {
    class.children().any(|it| it.is("DefinitionData") && it.text().starts_with(b"lambda"))
}

pub(super) fn is_base(node: Node) -> bool {
    node.is_any(&["public", "protected", "private", "virtual"])
}

/// Such a member is never destroyed.
pub(super) fn is_anonymous_union(field: Node) -> bool {
    let previous = field.parent().children().take_while(|it| *it != field).last();
    field.is_marked("implicit") && previous.is_some_and(|it| it.is_marked("union"))
}

pub(super) fn virtual_heirs<'a>(ast: &'a Ast) -> HashSet<&'a [u8]> {
    let mut bases = Vec::from_iter(ast.nodes().filter(|&it| is_base(it) && !it.is_in_template()));
    let mut heirs = HashSet::default();
    loop {
        let inherits = |base: &mut Node| {
            base.is("virtual")
                || class_name(*base, base.signature()).is_none_or(|it| heirs.contains(it))
        };
        let new = Vec::from_iter(bases.extract_if(.., inherits));
        if new.is_empty() {
            return heirs;
        }
        heirs.extend(new.iter().map(|base| base.parent().class_name().unwrap_or(UNNAMED)));
    }
}

/// The name of `member`'s class, as it appears in types. `None` if types may use a typedef's name.
pub(super) fn name_of_class<'a>(member: Node<'a>) -> Option<&'a [u8]> {
    let class = class_of(member)?;
    let typedef = || {
        let next = class.parent().children().skip_while(|it| *it != class).nth(1);
        next.filter(|it| it.is_any(&["TypedefDecl", "TypeAliasDecl"]))
    };
    class.class_name().or(typedef().is_none().then_some(UNNAMED))
}

pub(super) fn constructed_class<'a>(construction: Node<'a>) -> Option<&'a [u8]> {
    // The type with its typedefs resolved comes just before the constructor's, unless a character
    // among the template arguments adds quotes.
    let parts = Vec::from_iter(construction.quoted().rsplit_str("'"));
    let is_clear = parts.len() == 5 || parts.len() == 7 && parts[4] == b":";
    class_name(construction, parts.get(3).filter(|_| is_clear)?)
}

/// The last name in `type_` of `node`, without template arguments. `None` for an array, whose element type may
/// hide behind a typedef, and for what is hard to take apart.
pub(super) fn class_name<'a>(node: Node, type_: &'a [u8]) -> Option<&'a [u8]> {
    let mut depth = 0;
    let end = type_.iter().rposition(|&byte| {
        depth += i32::from(byte == b'>') - i32::from(byte == b'<');
        depth == 0 && byte != b'<'
    })?;
    match type_[end] {
        _ if type_.contains_str("operator") || type_.contains_str("__attribute__") => None,
        b')' => Some(UNNAMED),
        byte if words::is_in_word(&byte) => {
            words::of(&type_[..=end]).last().filter(|it| !node.is_preferred_name(it))
        }
        _ => None,
    }
}
