//! Sibling modules must not use each other in a circle. A parent and its children may.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// The names from a crate's root down to a module or an item.
type ItemPath = Vec<String>;
/// Each module with its code.
type Modules = BTreeMap<ItemPath, String>;

#[test]
fn no_sibling_modules_use_each_other_in_a_circle() {
    let mut faults = Vec::new();
    for package in crate::packages() {
        let mut modules = Modules::new();
        read_modules(&package.join("src"), &[], &mut modules);
        let circles = modules_in_circles(&modules);
        if !circles.is_empty() {
            faults.push(format!("{}: {circles:#?}", package.display()));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_circle_through_a_reexport_and_a_child_is_found() {
    let modules = [
        ("", "pub use a::{Other, Thing};"),
        ("a", "use crate::{b::f, c};"),
        ("b", "mod inner;"),
        ("b inner", "use super::super::Thing;"),
        ("c", "fn g() { crate::top() }"),
    ];
    let path = |names: &str| names.split_whitespace().map(String::from).collect();
    let modules = modules.map(|(names, code)| (path(names), code.to_owned()));
    assert_eq!(modules_in_circles(&modules.into()), ["a uses b", "b uses a"]);
}

fn read_modules(folder: &Path, parent: &[String], modules: &mut Modules) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let is_parent = ["lib", "main", "mod"].contains(&&*name);
        let module = if is_parent { parent.to_vec() } else { [parent, &[name]].concat() };
        if path.is_dir() {
            read_modules(&path, &module, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let shipped = text.lines().take_while(|line| *line != "#[cfg(test)]");
            let code = shipped.filter(|line| !line.trim_start().starts_with("//"));
            modules.insert(module, Vec::from_iter(code).join("\n"));
        }
    }
}

/// Each use that is part of a circle, as a sentence.
fn modules_in_circles(modules: &Modules) -> Vec<String> {
    let mut edges = BTreeSet::new();
    for (user, code) in modules {
        for path in paths_in(code, "crate::").into_iter().chain(paths_in(code, "super::")) {
            let used = defining_module(modules, &absolute(user, &path));
            let shared = user.iter().zip(&used).take_while(|(a, b)| a == b).count();
            if let (Some(from), Some(to)) = (user.get(..=shared), used.get(..=shared)) {
                edges.insert((from.join("::"), to.join("::")));
            }
        }
    }
    let leads = |from: &String, to: &String| {
        let (mut reached, mut pending) = (BTreeSet::new(), vec![from]);
        while let Some(module) = pending.pop() {
            let next = edges.iter().filter(|edge| edge.0 == *module).map(|edge| &edge.1);
            pending.extend(next.filter(|used| reached.insert(*used)));
        }
        reached.contains(to)
    };
    let circular = edges.iter().filter(|(user, used)| leads(used, user));
    circular.map(|(user, used)| format!("{user} uses {used}")).collect()
}

fn absolute(module: &[String], path: &[String]) -> ItemPath {
    let mut whole = module.to_vec();
    for name in path {
        match name.as_str() {
            "crate" => whole.clear(),
            "super" => drop(whole.pop()),
            _ => whole.push(name.clone()),
        }
    }
    whole
}

/// Follows `path` downwards, also through a parent's `use` of its child's item.
fn defining_module(modules: &Modules, path: &[String]) -> ItemPath {
    let depth = (0..=path.len()).rfind(|&depth| modules.contains_key(&path[..depth])).unwrap();
    let (module, item) = (&path[..depth], path.get(depth));
    let imports = paths_in(&modules[module], "use ");
    let from_child = imports.iter().map(|import| [module, import].concat()).find(|import| {
        import.last() == item && import.get(..=depth).is_some_and(|it| modules.contains_key(it))
    });
    from_child.map_or(module.to_vec(), |import| defining_module(modules, &import))
}

/// The paths that start where `marker` does, or after it if it is a keyword.
fn paths_in(code: &str, marker: &str) -> Vec<ItemPath> {
    let mut paths = Vec::new();
    for (start, _) in code.match_indices(marker).filter(|(at, _)| !code[..*at].ends_with("::")) {
        let rest = &code[start..];
        read_tree(rest.strip_prefix("use ").unwrap_or(rest), Vec::new(), &mut paths);
    }
    paths
}

/// Reads `a::b` or `a::{b, c::d}` into `paths`, and returns the text after it.
fn read_tree<'t>(text: &'t str, mut prefix: ItemPath, paths: &mut Vec<ItemPath>) -> &'t str {
    if let Some(mut rest) = text.strip_prefix('{') {
        loop {
            rest = read_tree(rest.trim_start(), prefix.clone(), paths);
            let (separator, after) = rest[rest.find([',', '}']).unwrap()..].split_at(1);
            rest = after;
            if separator == "}" {
                return rest;
            }
        }
    }
    let end = text.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(text.len());
    prefix.push(text[..end].to_owned());
    if let Some(rest) = text[end..].strip_prefix("::") {
        return read_tree(rest, prefix, paths);
    }
    paths.push(prefix);
    &text[end..]
}
