//! Finds the instances of function templates that may have a warning waiting for their first use.
//!
//! Clang holds back what it would warn of while it substitutes deduced arguments into a signature,
//! until overload resolution chooses that instance (`SuppressedDiagnostics`). It does not save
//! that. Template parameters and their defaults do not matter, as each call substitutes them again.

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use offcc_cc1::Meaning;

use super::ast::{Ast, Node};
use super::words;
use crate::pass::Pass;

const WARN_ON_USE: [&str; 3] = ["DeprecatedAttr", "AvailabilityAttr", "DiagnoseIfAttr"];
/// As Clang prints them, these are operators with two operands.
const OPERATORS: [&str; 7] = [" < ", " > ", " << ", " >> ", " * ", " & ", " | "];
const KEYWORDS: [&str; 5] = ["class", "enum", "operator", "struct", "union"];

/// `by_pragma` has the `-W` flags that the headers' pragmas turn on.
pub(super) fn instances<'a>(ast: &'a Ast, pass: &Pass, by_pragma: &[Vec<u8>]) -> Vec<Node<'a>> {
    if pass.has(Meaning::NoWarnings) {
        return Vec::new();
    }
    // Some of these warn of a mere name or template argument, such as a local type.
    let flags = pass.options.with(Meaning::Warning).map(|it| it.as_encoded_bytes());
    let mut flags = flags.chain(by_pragma.iter().map(Vec::as_slice));
    let warns_of_types = flags.any(|flag| {
        !flag.starts_with(b"-Wno-")
            && ["everything", "compat", "template-args", "marked-unused"]
                .iter()
                .any(|it| flag.contains_str(it))
    });
    let names = Names::of(ast);
    let is_chosen = |it: &Node| it.is_marked("used") || it.is_marked("referenced");
    let mut found = Vec::new();
    for template in ast.nodes().filter(|it| it.is("FunctionTemplateDecl")) {
        let mut functions = template.children().filter(|it| it.is_function());
        let Some(pattern) = functions.next() else { continue };
        let mut unchosen = functions.filter(|it| !is_chosen(it)).peekable();
        if unchosen.peek().is_some() && (warns_of_types || !names.is_silent_signature(pattern)) {
            found.extend(unchosen);
        }
    }
    found
}

#[derive(Default)]
struct Names<'a> {
    /// Of the declarations that warn when they are used.
    deprecated: HashSet<&'a [u8]>,
    /// Of the functions and arrays, which warn when they are converted to `bool`.
    addresses: HashSet<&'a [u8]>,
    /// What the alias templates of each name stand for.
    aliases: HashMap<&'a [u8], Vec<&'a [u8]>>,
}

impl<'a> Names<'a> {
    fn of(ast: &'a Ast) -> Self {
        let mut this = Self::default();
        for node in ast.nodes() {
            let has_address = || match node.kind() {
                b"FunctionDecl" => true,
                b"CXXMethodDecl" => node.has_flag("static"),
                _ => node.is_variable() && node.signature().ends_with(b"]"),
            };
            if node.is_any(&WARN_ON_USE) && node.parent().enclosing_function().is_none() {
                match node.parent() {
                    function if function.is_function() => this.deprecated.extend(function.name()),
                    other => this.deprecated.extend(other.words_before_type()),
                }
            } else if has_address() && node.enclosing_function().is_none() {
                this.addresses.extend(node.name());
            } else if node.is("TypeAliasDecl") && node.parent().is("TypeAliasTemplateDecl") {
                let types = this.aliases.entry(node.name().unwrap_or_default()).or_default();
                types.push(node.quoted());
            }
        }
        this
    }

    fn is_silent_signature(&self, pattern: Node<'a>) -> bool {
        // The exception specification is substituted only for an instance that is chosen.
        let signature = pattern.quoted().split_str(" noexcept").next().unwrap_or_default();
        let without_parameter_list = signature.replacen("(", ",", 1).replacen(")", ",", 1);
        self.is_silent(&without_parameter_list.replace(" -> ", " "), &mut HashSet::default())
    }

    /// Whether `type_` has only names, template arguments, pointers, references, `!`, `&&` and `||`.
    fn is_silent(&self, type_: &[u8], seen: &mut HashSet<&'a [u8]>) -> bool {
        let is_allowed = |byte: &u8| words::is_in_word(byte) || b" !&'*,.:<>|".contains(byte);
        let has_logic = ["!", " && ", " || "].iter().any(|it| type_.contains_str(it));
        type_.iter().all(is_allowed)
            && !(has_logic && words::of(type_).any(|word| self.addresses.contains(word)))
            && !OPERATORS.iter().any(|it| type_.contains_str(it))
            && words::of(type_).all(|word| self.is_silent_word(word, seen))
    }

    fn is_silent_word(&self, word: &[u8], seen: &mut HashSet<&'a [u8]>) -> bool {
        if self.deprecated.contains(word) || KEYWORDS.iter().any(|it| it.as_bytes() == word) {
            return false;
        }
        let Some((&name, types)) = self.aliases.get_key_value(word) else { return true };
        !seen.insert(name) || types.iter().all(|it| self.is_silent(it, seen))
    }
}
