//! Queries on the textual LLVM IR of a module before it is optimised.

pub(crate) mod declarations;

use std::collections::HashSet;

use bstr::ByteSlice;
use offcc_cache::Digest;

const SOURCE_NAME: &[u8] = b"source_filename = \"";
const LOCATION: &[u8] = b", !srcloc ";
const LIBRARY_NAMES: [&str; 4] = ["__ockl_", "__ocml_", "__nv_", "__internal_"];

pub(crate) struct Ir(pub(crate) Vec<u8>);

/// Which parts of a module [`Ir::digest`] hashes. Each reaches the output only of some passes.
#[derive(Clone, Copy)]
pub(crate) struct DigestOptions {
    /// The `!srcloc` offsets that inline assembly carries for diagnostics. They move with any edit.
    pub(crate) locations: bool,
    /// The folders in `source_filename`.
    pub(crate) source_folder: bool,
}

impl Ir {
    /// Skips comments, which hold the module's path and the name of the LLVM pass.
    fn lines(&self) -> impl Iterator<Item = &[u8]> {
        self.0.lines().filter(|line| !line.starts_with(b";"))
    }

    pub(crate) fn digest(&self, options: DigestOptions) -> Digest {
        let locations: HashSet<_> = self.location_nodes().filter(|_| !options.locations).collect();
        Digest::of_parts(self.lines().map(|line| {
            if line.starts_with(SOURCE_NAME) && !options.source_folder {
                return line[SOURCE_NAME.len()..].rsplit_str("/").next().unwrap_or(line);
            }
            let node = line.starts_with(b"!").then(|| line.split_once_str(" = ")).flatten();
            let is_location = |(name, value): &(&[u8], &[u8])| {
                locations.contains(name) && !self.has_other_use(name, value)
            };
            node.filter(is_location).map_or(line, |(name, _)| name)
        }))
    }

    fn location_nodes(&self) -> impl Iterator<Item = &[u8]> {
        self.0.find_iter(LOCATION).filter_map(|at| {
            self.0[at + LOCATION.len()..].split(|byte| matches!(byte, b',' | b'\n')).next()
        })
    }

    /// Whether a `!srcloc` node is used for something else too. LLVM merges equal nodes, so a small
    /// offset may also be the operand of `!align`.
    fn has_other_use(&self, name: &[u8], value: &[u8]) -> bool {
        const LONGEST_ALIGNMENT: usize = "!{i64 4096}".len();
        let ends_name = |at: &usize| !self.0.get(at + name.len()).is_some_and(u8::is_ascii_digit);
        let is_other =
            |at: usize| !self.0[..at].ends_with(LOCATION) && !self.0[..at].ends_with(b"\n");
        value.len() <= LONGEST_ALIGNMENT && self.0.find_iter(name).filter(ends_name).any(is_other)
    }

    /// Whether there is a `!srcloc` outside the device libraries, whose offsets never change.
    pub(crate) fn has_own_locations(&self) -> bool {
        self.0.find_iter(LOCATION).any(|at| {
            let heading = self.0[..at].rsplit_once_str("\ndefine ").unwrap_or_default().1;
            let name = heading.split_once_str(" @").unwrap_or_default().1;
            let is_library = LIBRARY_NAMES.iter().any(|start| name.starts_with_str(start));
            // Clang names every function, so a numbered one came from a library.
            !is_library && !name.first().is_some_and(u8::is_ascii_digit)
        })
    }

    /// Whether there are global constructors or destructors. NVPTX derives their symbols from the
    /// source's full path.
    pub(crate) fn has_constructors(&self) -> bool {
        self.0.contains_str("@llvm.global_ctors") || self.0.contains_str("@llvm.global_dtors")
    }

    pub(crate) fn has_assembly(&self) -> bool {
        self.0.contains_str(" asm ")
    }

    /// Whether assembly may use `.incbin` or `.include`, in any letter case.
    pub(crate) fn has_assembler_includes(&self) -> bool {
        let lines = self.lines().filter(|line| line.contains_str(" asm "));
        let mut lines = lines.map(<[u8]>::to_ascii_lowercase);
        lines.any(|line| line.contains_str(".incbin") || line.contains_str(".include"))
    }

    /// Whether `text` occurs other than in the module's own name.
    pub(crate) fn holds(&self, text: &[u8]) -> bool {
        self.0.find_iter(text).any(|at| {
            let line = &self.0[self.0[..at].rfind_byte(b'\n').map_or(0, |end| end + 1)..];
            !line.starts_with(SOURCE_NAME) && !line.starts_with(b";")
        })
    }

    /// The symbols of the functions that it defines.
    pub(crate) fn functions(&self) -> impl Iterator<Item = &[u8]> {
        self.lines().filter(|line| line.starts_with(b"define ")).filter_map(first_symbol)
    }

    pub(crate) fn undefined_functions(&self) -> impl Iterator<Item = &[u8]> {
        self.lines().filter(|line| line.starts_with(b"declare ")).filter_map(first_symbol)
    }

    /// Leaves out `extern __shared__` variables, which are never defined.
    pub(crate) fn undefined_variables(&self) -> impl Iterator<Item = &[u8]> {
        let is_undefined = |line: &&[u8]| {
            [" = external ", " = extern_weak "].iter().any(|it| line.contains_str(it))
                && !line.contains_str("addrspace(3)")
        };
        self.variables().filter(is_undefined).filter_map(first_symbol)
    }

    pub(crate) fn all_variables(&self) -> impl Iterator<Item = &[u8]> {
        self.variables().filter_map(first_symbol)
    }

    pub(crate) fn writable_variables(&self) -> impl Iterator<Item = &[u8]> {
        self.variables().filter(|line| line.contains_str(" global ")).filter_map(first_symbol)
    }

    fn variables(&self) -> impl Iterator<Item = &[u8]> {
        self.lines().filter(|line| line.starts_with(b"@"))
    }
}

fn first_symbol(line: &[u8]) -> Option<&[u8]> {
    line.split_once_str("@")?.1.split(|byte| matches!(byte, b'(' | b' ')).next()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(text: &str) -> Digest {
        Ir(text.into()).digest(DigestOptions { locations: false, source_folder: false })
    }

    #[test]
    fn a_location_does_not_count_unless_it_is_something_else_too() {
        let asm =
            |offset| format!("  call void asm \"\", \"\"(), !srcloc !3\n!3 = !{{i64 {offset}}}\n");
        assert_eq!(digest(&asm(64)), digest(&asm(128)));
        let aligned = |offset| format!("  load ptr, ptr %0, !align !3\n{}", asm(offset));
        assert_ne!(digest(&aligned(64)), digest(&aligned(128)));
    }

    #[test]
    fn the_source_counts_by_its_last_name() {
        let named =
            |name| digest(&format!("; ModuleID = '{name}'\nsource_filename = \"{name}\"\n"));
        assert_eq!(named("/one/a.cu"), named("a.cu"));
        assert_ne!(named("/one/a.cu"), named("/one/b.cu"));
    }
}
