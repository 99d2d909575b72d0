//! Which flags of the host compiler offcc can plan for.
//!
//! A job writes its output in the private folder, and the cache stores that output alone. So a flag
//! must not write another file, or put the path of an input or output into the object.

use bstr::ByteSlice;

use crate::Unplanned;

/// Flags whose value is the next word, or the rest of their own.
const WITH_VALUE: &str = "-D -U -I -B -L -l -o -x -include -imacros -isystem -iquote -idirafter \
    -isysroot --sysroot -target --param -Xlinker";
/// The starts of the other flags that are known.
const KNOWN: &str = "-O -W -m -f -std= --std= -stdlib= -pedantic -nostdinc --target= \
    --gcc-toolchain= --gcc-install-dir= -static -shared";
const KNOWN_WORDS: &str =
    "-c -E -w -ansi -pipe -pg -pthread -pie -no-pie -rdynamic -Qunused-arguments -g0";
const DEBUG_WORDS: &str =
    "-g -g1 -g2 -ggdb -ggdb1 -ggdb2 -gdwarf -gdwarf-4 -gdwarf-5 -gline-tables-only";
/// The starts of flags that are not planned, although they start like known ones.
const EXCEPTIONS: &str = "-Wa, -Wp, -mllvm -fauto-profile -fbranch-probabilities -fcallgraph-info \
    -fcompare-debug -fcondition-coverage -fcontract -fcoverage -fcrash-diagnostics -fcs-profile \
    -fdebug-macro -fdeps -fdiagnostics-add-output -fdiagnostics-format -fdiagnostics-set-output \
    -fdump -fembed -fimplicit-module -flto -fmem-report -fmemory-profile -fmodule -foffload \
    -fopenacc -fopenmp-targets -fopt-info -foptimization-record -fpass-plugin -fpath-coverage -fpch -fplugin \
    -fproc-stat -fprofile -frecord -fsanitize -fsave-optimization-record -fstack-usage -fstats \
    -fsyntax-only -ftest-coverage -fthin -ftime -funique -fxray";

/// What the flags of one `-E` or `-c` command ask for.
#[derive(Clone, Copy, Default)]
pub(crate) struct HostFlags {
    pub(crate) has_debug_info: bool,
    /// The fatbin's source may then raise warnings.
    pub(crate) shows_system_warnings: bool,
    /// They ask for this machine's processor.
    pub(crate) is_native: bool,
}

impl HostFlags {
    pub(crate) fn check(args: &[Vec<u8>]) -> Result<Self, Unplanned> {
        let unplanned = |word| Unplanned::naming("a flag of the host compiler", word);
        let (mut flags, mut relative_map, mut operands) = (Self::default(), None, 0);
        let mut words = args.iter().map(Vec::as_slice);
        while let Some(word) = words.next() {
            let is_in = |list: &str| list.split(' ').any(|it| word == it.as_bytes());
            let starts_in = |list: &str| list.split(' ').any(|it| word.starts_with_str(it));
            if is_in(WITH_VALUE) {
                words.next();
            } else if is_in(DEBUG_WORDS) {
                flags.has_debug_info = true;
            } else if !word.starts_with(b"-") && !word.starts_with(b"@") && operands == 0 {
                operands += 1;
            } else if word.starts_with(b"-o")
                || starts_in(EXCEPTIONS) && !only_defines_macros(word)
                || !(is_in(KNOWN_WORDS) || starts_in(KNOWN) || starts_in(WITH_VALUE))
            {
                return Err(unplanned(word));
            }
            flags.shows_system_warnings |= word.starts_with(b"-Wsystem-headers");
            flags.is_native |= word.starts_with(b"-m") && word.contains_str("native");
            if word.split_once_str("-prefix-map=").is_some_and(|(_, map)| !map.starts_with(b"/")) {
                relative_map = Some(word);
            }
        }
        // It could match the name of an intermediate file, which is relative only for nvcc.
        relative_map.filter(|_| flags.has_debug_info).map_or(Ok(flags), |map| Err(unplanned(map)))
    }
}

/// As in the `-Wp,-D_FORTIFY_SOURCE=2` of distributions.
fn only_defines_macros(word: &[u8]) -> bool {
    let is_macro = |part: &[u8]| part.len() > 2 && matches!(part[..2], [b'-', b'D' | b'U']);
    word.strip_prefix(b"-Wp,").is_some_and(|list| list.split_str(",").all(is_macro))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(flags: &str) -> Result<HostFlags, Unplanned> {
        let line = format!("-c -x c++ {flags} a.cpp -o a.o");
        HostFlags::check(&Vec::from_iter(line.split(' ').map(Vec::from)))
    }

    #[test]
    fn usual_flags_are_planned() {
        for flags in
            ["-O2 -fPIC -Wall", "-D -fdump", "-Wp,-U_A,-D_A=2", "-g -ffile-prefix-map=/a=."]
        {
            assert!(check(flags).is_ok(), "{flags}");
        }
    }

    #[test]
    fn flags_that_write_files_or_record_paths_are_not() {
        let writers = ["--coverage", "-MD", "-Wp,-MD,a.d", "-gsplit-dwarf", "-save-temps", "-ob.o"];
        let others = ["-g3", "-fsanitize=address", "-g -fdebug-prefix-map=.=x", "@more", "b.cpp"];
        for flags in writers.into_iter().chain(others) {
            assert!(check(flags).is_err(), "{flags}");
        }
    }
}
