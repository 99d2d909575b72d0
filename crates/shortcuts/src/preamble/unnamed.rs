//! Finds lambdas and unnamed types whose mangling numbers would differ after a precompiled header.
//!
//! Clang numbers them per function, and per namespace across the translation unit. It does not save
//! the namespaces' counters (`MangleNumberingContexts`).

use std::collections::HashSet;

use bstr::ByteSlice;
use cpp_demangle::Symbol;

use super::ast::{Ast, Node};
use super::classes::is_lambda_class;
use super::deferred::own_nodes;

const UNNAMED_MANGLINGS: [&str; 2] = ["Ul", "$_"];

/// The functions with several local types that are unnamed or share a name. Clang may number these
/// in the order in which it mangles them, which a precompiled header changes. Lambdas in inline
/// functions are numbered as they are parsed, and are safe.
pub(super) fn numbered_by_use<'a>(ast: &'a Ast) -> impl Iterator<Item = Node<'a>> {
    ast.nodes().filter(|it| it.is_function() && !it.is_in_template()).filter(|&function| {
        let is_inline = ["inline", "implicit-inline"].iter().any(|it| function.has_flag(it));
        let is_type = |&node: &Node| match node.kind() {
            b"CXXRecordDecl" if is_lambda_class(node) => !is_inline,
            b"CXXRecordDecl" => node.has_child("DefinitionData"),
            kind => kind == b"EnumDecl",
        };
        let mut names = HashSet::new();
        own_nodes(function).filter(is_type).any(|it| !names.insert(it.class_name()))
    })
}

/// Whether a symbol in `code` may hold a number from a namespace's counter.
pub(super) fn is_numbered_across_files(code: &[u8]) -> bool {
    let ends_symbol = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"_$".contains(byte);
    let mut symbols = HashSet::new();
    for mangling in UNNAMED_MANGLINGS {
        let mut rest = code;
        while let Some(at) = rest.find(mangling) {
            let start = rest[..at].iter().rposition(ends_symbol).map_or(0, |before| before + 1);
            let end = rest[at..].iter().position(ends_symbol).map_or(rest.len(), |n| at + n);
            let symbol = rest[start..end].find("_Z").map(|skip| &rest[start + skip..end]);
            // The name of a comdat is `$` and a symbol.
            symbols.extend(symbol.filter(|symbol| symbol.contains_str(mangling)));
            rest = &rest[end..];
        }
    }
    !symbols.into_iter().all(has_only_local_numbers)
}

fn has_only_local_numbers(symbol: &[u8]) -> bool {
    let Some(name) = Symbol::new(symbol).ok().and_then(|it| it.demangle().ok()) else {
        return seems_local(symbol);
    };
    let is_own_scope = |scope: &str| {
        let last = scope.rsplit(|it: char| !it.is_alphanumeric() && it != '_').next();
        let last = last.unwrap_or_default();
        // `main` and C functions are mangled without parameters. A variable's initialiser has its
        // own counter.
        let spellings = [format!("Z{}{last}E", last.len()), format!("{}{last}M", last.len())];
        let has_parameters =
            scope.ends_with([')', '&']) && !scope.ends_with("(anonymous namespace)");
        // A local name starts with a `Z` of its own.
        (has_parameters || last == "const") && symbol[2..].contains(&b'Z')
            || spellings.iter().any(|spelling| symbol.contains_str(spelling))
    };
    let mut places = name.match_indices("{lambda").chain(name.match_indices("$_"));
    places.all(|(at, _)| name[..at].strip_suffix("::").is_some_and(is_own_scope))
}

/// A fallback for symbols that `cpp_demangle` rejects, as in libcu++. A local name is mangled as `Z
/// <function> E <name>`.
fn seems_local(symbol: &[u8]) -> bool {
    let places =
        Vec::from_iter(UNNAMED_MANGLINGS.iter().flat_map(|mangling| symbol.find_iter(mangling)));
    let follows_function = |&at: &usize| {
        let start = symbol[..at].trim_end_with(|it| it.is_ascii_digit());
        ["E", "EN", "ENK"].iter().any(|end| start.ends_with_str(end))
    };
    // The first `Z` starts the symbol.
    places.iter().all(follows_function) && places.len() < symbol.find_iter("Z").count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_functions_and_variables_have_counts_of_their_own() {
        for (symbol, is_shared) in [
            ("_Z1kIUlvE0_EvT_", true),
            ("_ZNK2nsUlvE_clEv", true),
            ("_Z1kI1WIZ1fvEUlvE_EUlvE_EvT_T0_", true),
            ("_Z1kI3$_0EvT_", true),
            ("_ZNK12_GLOBAL__N_1UliE_clEi", true),
            ("_Z1kIZ1fvEUlvE_N12_GLOBAL__N_1UliE_EEvT_T0_", true),
            ("_Z1kIZ1fvEUlvE_EvT_", false),
            ("_Z1kIZ4mainEUliE0_EvT_", false),
            ("_ZZ4mainENK3$_0clEv", false),
            ("_ZZNK1S1fEvENKUlvE_clEv", false),
            ("_ZNK3varMUlvE_clEv", false),
            ("_Z5toUlpf", false),
            ("_ZSt3minIlEUa9enable_ifILb1EERKT_S2_S2_", false),
            ("_Z7forwardIZ1fvEUlvE_EOT_Ru20__remove_reference_tIS1_E", false),
            ("_Z7forwardIN2nsUlvE_EEOT_Ru20__remove_reference_tIS2_E", true),
        ] {
            let code = format!("${symbol} = comdat any\ndefine void @\"{symbol}\"() {{");
            assert_eq!(is_numbered_across_files(code.as_bytes()), is_shared, "{symbol}");
        }
    }
}
