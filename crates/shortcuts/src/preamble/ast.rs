//! Reads the tree that `clang -ast-dump-all` prints for a precompiled header.
//!
//! Each line is a node, such as `| |-VarDecl 0x55e0 <a.h:1:1, col:9> col:5 imported used n 'int' cinit`.
//! The indentation gives its depth, and other nodes refer to it by its address.

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use foldhash::{HashMap, HashMapExt, HashSet};

use super::words::{self, is_in_word};

const IMPORTED: &[u8] = b" imported";
const FUNCTIONS: [&str; 5] = [
    "FunctionDecl",
    "CXXMethodDecl",
    "CXXConstructorDecl",
    "CXXDestructorDecl",
    "CXXConversionDecl",
];
const VARIABLES: [&str; 3] = ["VarDecl", "VarTemplateSpecializationDecl", "DecompositionDecl"];
const REFERENCES: [&str; 5] =
    ["DeclRefExpr", "MemberExpr", "CXXNewExpr", "CXXDeleteExpr", "CleanupAttr"];

pub(super) struct Ast<'a> {
    /// In the order of the dump, so that a node's descendants follow it.
    lines: Vec<Line<'a>>,
    /// The line of each declaration, by its address.
    declarations: HashMap<u64, usize>,
    /// The words of all `preferred_name` attributes.
    preferred_names: HashSet<&'a [u8]>,
}

struct Line<'a> {
    kind: &'a [u8],
    rest: &'a [u8],
    parent: usize,
    /// The line after its last descendant.
    end: usize,
    is_in_template: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    ast: &'a Ast<'a>,
    at: usize,
}

impl<'a> Ast<'a> {
    pub(super) fn parse(dump: &'a [u8]) -> Result<Self> {
        let root = Line { kind: b"", rest: b"", parent: 0, end: 0, is_in_template: false };
        let mut ast = Self {
            lines: vec![root],
            declarations: HashMap::new(),
            preferred_names: HashSet::default(),
        };
        let (mut open, mut is_in_message) = (vec![0], false);
        for line in dump.lines() {
            // An attribute's message is printed as it is, and may run over several lines.
            let has_open_quote = || line.find_iter("\"").count() % 2 == 1;
            let Some((depth, text)) = split_indentation(line) else {
                is_in_message ^= has_open_quote();
                continue;
            };
            ensure!(
                !is_in_message && depth <= open.len(),
                "an attribute's message hides its syntax tree"
            );
            is_in_message = split_word(text).0.ends_with(b"Attr") && has_open_quote();
            let at = ast.lines.len();
            for closed in open.drain(depth..) {
                ast.lines[closed].end = at;
            }
            let (kind, rest) = match split_word(text) {
                // Some children have a label, such as `array_filler:`.
                (label, rest) if label.ends_with(b":") => split_word(rest),
                unlabelled => unlabelled,
            };
            let parent = open.last().copied().unwrap_or(0);
            ast.lines.push(Line { kind, rest, parent, end: 0, is_in_template: false });
            open.push(at);
            if kind == b"PreferredNameAttr" {
                ast.preferred_names.extend(words::of(rest));
            }
            if let Some(address) = first_address(rest).filter(|_| kind.ends_with(b"Decl")) {
                ast.declarations.entry(address).or_insert(at);
            }
        }
        let end = ast.lines.len();
        open.into_iter().for_each(|at| ast.lines[at].end = end);
        for at in 1..end {
            ast.lines[at].is_in_template = Node { ast: &ast, at }.lies_in_template();
        }
        Ok(ast)
    }

    /// All nodes, in source order. Instantiations come with their template.
    pub(super) fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        (1..self.lines.len()).map(|at| Node { ast: self, at })
    }

    /// The ID of the first function or variable that is called `name`.
    pub(super) fn id_of(&self, name: &str) -> Result<u64> {
        let mut declarations = self.nodes().filter(|it| it.is_function() || it.is_variable());
        let found = declarations.find(|it| it.name() == Some(name.as_bytes()));
        found.and_then(Node::id).context("its syntax tree lacks a declaration of offcc's")
    }
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.at == other.at
    }
}

impl<'a> Node<'a> {
    fn line(self) -> &'a Line<'a> {
        &self.ast.lines[self.at]
    }

    fn node(self, at: usize) -> Self {
        Self { at, ..self }
    }

    /// Its position in the dump.
    pub(super) fn index(self) -> usize {
        self.at
    }

    /// The position after its last descendant.
    pub(super) fn end(self) -> usize {
        self.line().end
    }

    pub(super) fn kind(self) -> &'a [u8] {
        self.line().kind
    }

    pub(super) fn is(self, kind: &str) -> bool {
        self.kind() == kind.as_bytes()
    }

    pub(super) fn is_any(self, kinds: &[&str]) -> bool {
        kinds.iter().any(|kind| self.is(kind))
    }

    pub(super) fn is_function(self) -> bool {
        self.is_any(&FUNCTIONS)
    }

    /// Parameters do not count.
    pub(super) fn is_variable(self) -> bool {
        self.is_any(&VARIABLES)
    }

    pub(super) fn is_construction(self) -> bool {
        self.is_any(&["CXXConstructExpr", "CXXTemporaryObjectExpr"])
    }

    /// All of its line after the kind.
    pub(super) fn text(self) -> &'a [u8] {
        self.line().rest
    }

    pub(super) fn parent(self) -> Self {
        self.node(self.line().parent)
    }

    /// From the parent outwards.
    pub(super) fn ancestors(self) -> impl Iterator<Item = Self> {
        let outer = |node: &Self| Some(node.parent()).filter(|parent| parent.at != 0);
        std::iter::successors(outer(&self), outer)
    }

    pub(super) fn children(self) -> impl Iterator<Item = Self> {
        self.descendants(|_| false)
    }

    /// The nodes below this one, in order. The children of a node are skipped unless `enters` is
    /// true for it.
    pub(super) fn descendants(self, enters: impl Fn(Self) -> bool) -> impl Iterator<Item = Self> {
        let mut next = self.at + 1;
        std::iter::from_fn(move || {
            let node = (next < self.line().end).then(|| self.node(next))?;
            next = if enters(node) { next + 1 } else { node.line().end };
            Some(node)
        })
    }

    pub(super) fn has_child(self, kind: &str) -> bool {
        self.children().any(|child| child.is(kind))
    }

    pub(super) fn enclosing_function(self) -> Option<Self> {
        self.ancestors().find(|it| it.is_function())
    }

    pub(super) fn has_body(self) -> bool {
        self.children().any(|child| child.kind().ends_with(b"Stmt"))
    }

    pub(super) fn has_initialiser(self) -> bool {
        ["cinit", "callinit", "listinit", "parenlistinit"].iter().any(|it| self.has_flag(it))
    }

    /// A declaration's ID in the precompiled header, which the dump shows as its column.
    pub(super) fn id(self) -> Option<u64> {
        let (location, _) = self.split_at_location()?;
        location.rsplit_once_str(":")?.1.to_str().ok()?.parse().ok()
    }

    /// The text up to the end of a declaration's location, and that after `imported`.
    fn split_at_location(self) -> Option<(&'a [u8], &'a [u8])> {
        let text = Some(self.text()).filter(|_| self.kind().ends_with(b"Decl"))?;
        // A folder's name may hold the word too.
        let follows_column = |at: &usize| {
            let start = text[..*at].trim_end_with(|it| it.is_ascii_digit());
            start.len() < *at && start.ends_with(b":")
        };
        let at = text.find_iter(IMPORTED).find(follows_column);
        let at = at.or_else(|| text.find(IMPORTED))?;
        Some((&text[..at], &text[at + IMPORTED.len()..]))
    }

    /// Splits the line into three: the text before the first quote, the quoted types and names, and
    /// the rest.
    fn parts(self) -> [&'a [u8]; 3] {
        let text = self.split_at_location().map_or(self.text(), |(_, rest)| rest);
        // A base class's line has nothing before its type.
        let first = if text.starts_with(b"'") { Some(0) } else { text.find(" '") };
        match first.zip(text.rfind_byte(b'\'')) {
            Some((first, last)) => [&text[..first], &text[first..=last], &text[last + 1..]],
            None => [text, b"", b""],
        }
    }

    /// Its type in quotes, with the typedefs resolved after a colon. A reference goes on with the
    /// name and type of its declaration.
    pub(super) fn quoted(self) -> &'a [u8] {
        self.parts()[1]
    }

    /// The last of its quoted types, which for a construction is that of the constructor.
    pub(super) fn signature(self) -> &'a [u8] {
        self.quoted().rsplit_str("'").nth(1).unwrap_or_default()
    }

    /// The name of a function, variable or field. `None` unless it is an identifier, perhaps after
    /// `~`.
    pub(super) fn name(self) -> Option<&'a [u8]> {
        let last = self.parts()[0].rsplit_str(" ").next()?;
        let name = last.strip_prefix(b"~").unwrap_or(last);
        // For a declaration without a name, the last word is a flag.
        let is_flag = self.is("DecompositionDecl") || [&b"used"[..], b"implicit"].contains(&last);
        (!name.is_empty() && !is_flag && name.iter().all(is_in_word)).then_some(name)
    }

    /// Whether types may show this typedef's name in place of their class's, as libc++'s `string`.
    pub(super) fn is_preferred_name(self, name: &[u8]) -> bool {
        self.ast.preferred_names.contains(name)
    }

    /// A class definition's name, if it has one.
    pub(super) fn class_name(self) -> Option<&'a [u8]> {
        let words = self.parts()[0].split_str(" ");
        let mut words = words.skip_while(|word| !matches!(*word, b"class" | b"struct" | b"union"));
        let (name, next) = words.nth(1).zip(words.next())?;
        (next == b"definition" && !self.is("EnumDecl")).then_some(name)
    }

    /// Whether `flag`, such as `used`, comes before its name.
    pub(super) fn is_marked(self, flag: &str) -> bool {
        let [before, quoted, _] = self.parts();
        // Before a type, the last word is the name, which may be spelled like a flag.
        let mut words = before.rsplit_str(" ").skip(usize::from(!quoted.is_empty()));
        words.any(|word| word == flag.as_bytes())
    }

    /// Whether `flag`, such as `static`, comes after its type.
    pub(super) fn has_flag(self, flag: &str) -> bool {
        self.parts()[2].split_str(" ").any(|word| word == flag.as_bytes())
    }

    /// Whether it names a declaration in a way that code may depend on.
    pub(super) fn is_reference(self) -> bool {
        self.is_any(&REFERENCES)
            && self.addresses().nth(1).is_some()
            && !self.text().ends_with(b" non_odr_use_unevaluated")
    }

    /// What a reference names. `None` if the dump does not have that.
    pub(super) fn referent(self) -> Option<Self> {
        self.declaration(self.addresses().nth(1)?)
    }

    /// The first declaration of the same thing.
    pub(super) fn canonical(self) -> Self {
        let earlier = |node: &Self| node.linked(" prev ").filter(|it| it != node);
        std::iter::successors(Some(self), earlier).last().unwrap_or(self)
    }

    /// Whether it is part of a template's pattern, for which no code is generated.
    pub(super) fn is_in_template(self) -> bool {
        self.line().is_in_template
    }

    fn lies_in_template(self) -> bool {
        let parent = self.parent();
        if parent.kind().ends_with(b"TemplateDecl") {
            // The pattern comes before the instantiations.
            let is_own_function = || parent.children().find(|it| it.is_function()) == Some(self);
            let is_instance = self.kind().ends_with(b"SpecializationDecl")
                || self.is_function() && !is_own_function();
            return !is_instance;
        }
        let is_member_of_template = || self.linked(" parent ").is_some_and(Self::is_in_template);
        parent.is_in_template()
            || self.kind().ends_with(b"PartialSpecializationDecl")
            || self.kind().ends_with(b"Decl") && is_member_of_template()
    }

    /// The declaration whose address follows `label`, such as ` prev `, at the start of the line.
    fn linked(self, label: &str) -> Option<Self> {
        let links = self.text().split_str("<").next()?;
        self.declaration(first_address(links.split_once_str(label)?.1)?)
    }

    fn declaration(self, address: u64) -> Option<Self> {
        self.ast.declarations.get(&address).map(|&at| self.node(at))
    }

    /// The addresses on its line, starting with the node's own.
    fn addresses(self) -> impl Iterator<Item = u64> {
        self.text().split_str(" ").filter_map(first_address)
    }
}

/// The depth of a node, and its text. `None` if `line` is no node.
fn split_indentation(line: &[u8]) -> Option<(usize, &[u8])> {
    let outer = line.chunks(2).take_while(|pair| matches!(pair, [b'|' | b' ', b' '])).count();
    match &line[2 * outer..] {
        [b'|' | b'`', b'-', text @ ..] if !text.starts_with(b" ") => Some((outer + 1, text)),
        _ => None,
    }
}

fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_once_str(" ").unwrap_or((text, b""))
}

fn first_address(text: &[u8]) -> Option<u64> {
    let digits = split_word(text).0.strip_prefix(b"0x")?;
    u64::from_str_radix(digits.to_str().ok()?, 16).ok()
}
