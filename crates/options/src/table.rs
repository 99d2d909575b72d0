//! One row for each flag that offcc acts on, or whose value it could mistake for an input.
//!
//! A flag with no row is one word that reaches Clang as it is.

use foldhash::HashMap;

/// Where a flag's value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// There is none: `-c`.
    Flag,
    /// In the same word: `--offload-arch=sm_80`.
    Joined,
    /// In this many further words: `-Xclang -foo`.
    Separate(usize),
    /// `-ofile` or `-o file`.
    JoinedOrSeparate,
    /// One in the same word and one in the next: `-Xarch_sm_80 -O3`.
    JoinedAndSeparate,
}

/// What a flag means to offcc. Most also mean something to Clang, which sees them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Meaning {
    /// Only Clang needs to understand it.
    Setting,
    /// A setting for Clang's messages or its depfile, and not for the code.
    Reporting,
    /// A setting for the tools that assemble, package or link what the compiler has made.
    AfterCompile,
    LibraryFolder,
    /// A setting that also tells the linker where or how to find its inputs.
    LinkerSearch,
    /// A flag that keeps its position among the linker's inputs, such as `-lm`.
    LinkerInput,
    /// `-Wl,` or `-Xlinker`: like `LinkerInput`, but only the values reach the linker.
    LinkerValues,
    /// Clang prints information and compiles nothing, as for `--version`.
    Question,
    /// offcc does not plan commands with this flag, and leaves them to Clang's driver.
    Unplanned,
    /// Like `Unplanned`, but only if there is a source. Build systems repeat compile flags when
    /// they link objects, where the flag has no effect.
    UnplannedCompile,
    File,
    RestAreFiles,
    Language,
    Output,
    PrefixMap,
    DriverMode,
    Preprocess,
    ListDependencies,
    WriteDependencies,
    DependencyFile,
    DependencyTarget,
    KeepSourceType(bool),
    SyntaxOnly,
    StopAtAssembly,
    StopAtObject,
    EmitLlvm,
    StaticLibrary,
    SaveTemps,
    IntegratedAssembler(bool),
    Lto(bool),
    FatLto(bool),
    OffloadLto(bool),
    DeviceOnly,
    HostOnly,
    HostAndDevice,
    BundleOutput(bool),
    NewDriver(bool),
    Rdc(bool),
    HipRelocatable(bool),
    HipLink,
    OffloadLink,
    OpenMp(bool),
    Targets,
    Arch(bool),
    March,
    ForArch,
    ForTarget,
    IncludePtx(bool),
    Cuid,
    CuidMethod,
    Jobs,
    Verbose,
    PrintCommands,
    PrintPhases,
    PrintBindings,
}

use Meaning::*;
use Shape::*;

const ONE_MORE: Shape = Separate(1);

/// Spellings that share a shape and a meaning stand in one row, separated by spaces.
const ROWS: &[(&str, Shape, Meaning)] = &[
    ("--", Flag, RestAreFiles),
    ("-x", JoinedOrSeparate, Language),
    ("--language", ONE_MORE, Language),
    ("--language=", Joined, Language),
    ("-o", JoinedOrSeparate, Output),
    ("--output", ONE_MORE, Output),
    ("--output=", Joined, Output),
    ("-ffile-prefix-map= -fmacro-prefix-map= -fdebug-prefix-map=", Joined, PrefixMap),
    ("--driver-mode=", Joined, DriverMode),
    // Modes.
    ("-E --preprocess", Flag, Preprocess),
    ("-M -MM --dependencies --user-dependencies", Flag, ListDependencies),
    ("-MD -MMD --write-dependencies --write-user-dependencies", Flag, WriteDependencies),
    ("-Wp,-MD -Wp,-MMD", Joined, WriteDependencies),
    ("-MF", JoinedOrSeparate, DependencyFile),
    ("-MQ -MT", JoinedOrSeparate, DependencyTarget),
    ("-frewrite-includes -fdirectives-only", Flag, KeepSourceType(true)),
    ("-fno-rewrite-includes -fno-directives-only", Flag, KeepSourceType(false)),
    ("-fsyntax-only", Flag, SyntaxOnly),
    ("-S --assemble", Flag, StopAtAssembly),
    ("-c --compile", Flag, StopAtObject),
    ("-emit-llvm", Flag, EmitLlvm),
    ("--emit-static-lib", Flag, StaticLibrary),
    ("-save-temps --save-temps", Flag, SaveTemps),
    ("-save-temps= --save-temps=", Joined, SaveTemps),
    ("-fintegrated-as -integrated-as", Flag, IntegratedAssembler(true)),
    ("-fno-integrated-as -no-integrated-as", Flag, IntegratedAssembler(false)),
    ("-flto", Flag, Lto(true)),
    ("-flto=", Joined, Lto(true)),
    ("-fno-lto", Flag, Lto(false)),
    ("-ffat-lto-objects", Flag, FatLto(true)),
    ("-fno-fat-lto-objects", Flag, FatLto(false)),
    // Offloading.
    ("-foffload-lto -fopenmp-target-jit", Flag, OffloadLto(true)),
    ("-foffload-lto=", Joined, OffloadLto(true)),
    ("-fno-offload-lto", Flag, OffloadLto(false)),
    ("--offload-device-only --cuda-device-only", Flag, DeviceOnly),
    ("--offload-host-only --cuda-host-only", Flag, HostOnly),
    ("--offload-host-device --cuda-compile-host-device", Flag, HostAndDevice),
    ("--gpu-bundle-output", Flag, BundleOutput(true)),
    ("--no-gpu-bundle-output", Flag, BundleOutput(false)),
    ("--offload-new-driver", Flag, NewDriver(true)),
    ("--no-offload-new-driver", Flag, NewDriver(false)),
    ("-fgpu-rdc -fcuda-rdc", Flag, Rdc(true)),
    ("-fno-gpu-rdc -fno-cuda-rdc", Flag, Rdc(false)),
    ("-fhip-emit-relocatable", Flag, HipRelocatable(true)),
    ("-fno-hip-emit-relocatable", Flag, HipRelocatable(false)),
    ("--hip-link", Flag, HipLink),
    ("--offload-link", Flag, OffloadLink),
    ("-fopenmp", Flag, OpenMp(true)),
    ("-fopenmp=", Joined, OpenMp(true)),
    ("-fno-openmp", Flag, OpenMp(false)),
    ("-fopenmp-targets= --offload-targets=", Joined, Targets),
    ("--offload-arch= --cuda-gpu-arch=", Joined, Arch(true)),
    ("--no-offload-arch= --no-cuda-gpu-arch=", Joined, Arch(false)),
    ("-march=", Joined, March),
    ("-Xarch_", JoinedAndSeparate, ForArch),
    ("-Xopenmp-target", ONE_MORE, ForTarget),
    ("-Xopenmp-target=", JoinedAndSeparate, ForTarget),
    ("--cuda-include-ptx=", Joined, IncludePtx(true)),
    ("--no-cuda-include-ptx=", Joined, IncludePtx(false)),
    ("-cuid=", Joined, Cuid),
    ("-fuse-cuid=", Joined, CuidMethod),
    ("--offload-jobs= -parallel-jobs= --parallel-jobs=", Joined, Jobs),
    ("--offload-jobs -parallel-jobs", ONE_MORE, Jobs),
    // Printing.
    ("-v --verbose", Flag, Verbose),
    ("-###", Flag, PrintCommands),
    ("-ccc-print-phases", Flag, PrintPhases),
    ("-ccc-print-bindings", Flag, PrintBindings),
    ("--version -help --help --help-hidden -dumpmachine -dumpspecs -dumpversion", Flag, Question),
    ("-mcpu=help -mtune=help", Flag, Question),
    ("-print- --print- --autocomplete=", Joined, Question),
    ("--print-file-name --print-prog-name", ONE_MORE, Question),
    ("-print-ivar-layout --print-missing-file-dependencies", Flag, Setting),
    ("-print-rocm-search-dirs --print-rocm-search-dirs", Flag, Setting),
    // The link.
    ("-l", JoinedOrSeparate, LinkerInput),
    ("-r -K --no-undefined", Flag, LinkerInput),
    ("-b -e -z -rpath -filelist -alias_list -framework -weak_framework", ONE_MORE, LinkerInput),
    ("-weak_library -lazy_framework -lazy_library -reexport_framework", ONE_MORE, LinkerInput),
    ("-Wl, --for-linker=", Joined, LinkerValues),
    ("-Xlinker --for-linker", ONE_MORE, LinkerValues),
    ("-L", JoinedOrSeparate, LibraryFolder),
    ("--library-directory", ONE_MORE, LibraryFolder),
    ("--library-directory=", Joined, LibraryFolder),
    ("-T", JoinedOrSeparate, LinkerSearch),
    ("--sysroot", ONE_MORE, LinkerSearch),
    ("--sysroot=", Joined, LinkerSearch),
    ("-static --static", Flag, LinkerSearch),
    // Left to Clang's driver.
    ("-fsycl -foffload-via-llvm --hipstdpar -fdriver-only -time", Flag, Unplanned),
    ("--precompile --analyze -emit-ast -emit-cir -extract-api -verify-pch", Flag, Unplanned),
    ("-emit-interface-stubs -module-file-info -rewrite-objc -rewrite-legacy-objc", Flag, Unplanned),
    ("--offload= -fproc-stat-report -gen-reproducer -working-directory=", Joined, Unplanned),
    ("-working-directory", ONE_MORE, Unplanned),
    ("-no-integrated-cpp --no-integrated-cpp -ObjC -ObjC++", Flag, UnplannedCompile),
    ("-traditional-cpp --traditional-cpp -via-file-asm --via-file-asm", Flag, UnplannedCompile),
    ("-frewrite-imports -fembed-bitcode", Flag, UnplannedCompile),
    ("-fembed-bitcode= -fthinlto-index= -fmodule-header", Joined, UnplannedCompile),
    ("-MJ", JoinedOrSeparate, UnplannedCompile),
    ("-gen-cdb-fragment-path", ONE_MORE, UnplannedCompile),
    ("-serialize-diagnostics --serialize-diagnostics", ONE_MORE, UnplannedCompile),
    // Flags that do not affect the generated code.
    ("-w --no-warnings -pedantic --pedantic -pedantic-errors --pedantic-errors", Flag, Reporting),
    ("-Qunused-arguments --start-no-unused-arguments --end-no-unused-arguments", Flag, Reporting),
    ("-fcolor-diagnostics -fno-color-diagnostics -fansi-escape-codes", Flag, Reporting),
    ("-fcaret-diagnostics -fno-caret-diagnostics -fshow-column -fno-show-column", Flag, Reporting),
    ("-H -MP -MG -MV -ftime-report", Flag, Reporting),
    ("-W -Rpass -Rno-pass -fdiagnostics- -fno-diagnostics- -ftime-trace", Joined, Reporting),
    ("-ferror-limit= -fmessage-length= -ftemplate-backtrace-limit=", Joined, Reporting),
    ("-fmacro-backtrace-limit= -fconstexpr-backtrace-limit=", Joined, Reporting),
    ("--offload-compress --no-offload-compress -pipe -shared -rdynamic", Flag, AfterCompile),
    ("--offload-compression-level= -fuse-ld= --ld-path=", Joined, AfterCompile),
    ("-Xcuda-fatbinary -Xcuda-ptxas", ONE_MORE, AfterCompile),
    ("-Xoffload-linker", JoinedAndSeparate, AfterCompile),
    // Settings that look like `-o` or a warning.
    ("-Wp, -Wa,", Joined, Setting),
    ("-object -objcmt-", Joined, Setting),
    // Settings whose value may be the next word.
    ("-D -U", JoinedOrSeparate, Setting),
    ("--define-macro --undefine-macro", ONE_MORE, Setting),
    (
        "-A -B -F -G -I -V -u -cxx-isystem -idirafter -iframework -imacros --imacros \
         -iframeworkwithsysroot -include --include -iprefix -iquote -isysroot -isystem \
         -isystem-after -ivfsoverlay -vfsoverlay --vfsoverlay -iwithprefix -iwithprefixbefore \
         -iwithsysroot -iapinotes-modules -stdlib++-isystem --analyzer-output -client_name \
         -compatibility_version -current_version -dsym-dir -dylinker_install_name -pagezero_size \
         -interface-stub-version= -reexport_library -seg1addr -sub_library -sub_umbrella -undefined",
        JoinedOrSeparate,
        Setting,
    ),
    (
        "-Xanalyzer -Xassembler -Xclang -Xclangas -Xpreprocessor \
         -mllvm -mmlir -target -arch -include-pch -resource-dir -dumpdir -specs --specs --config \
         --std --stdlib --rtlib --param --prefix --force-link \
         --include-directory --include-directory-after --include-prefix --include-with-prefix \
         --include-with-prefix-after --include-with-prefix-before --system-header-prefix \
         --no-system-header-prefix --assert --mhwdiv --dyld-prefix -ccc-gcc-name -ccc-install-dir \
         -dependency-dot -dependency-file -module-dependency-dir -object-file-name -imultilib \
         -fdebug-compilation-dir -fmodule-implementation-of -fmodules-user-build-path \
         -fnew-alignment -ftrapv-handler -fexperimental-openacc-macro-override -meabi \
         -mthread-model -hlsl-entry -validator-version -Zlinker-input -arcmt-migrate-report-output \
         -ccc-arcmt-migrate -ccc-objcmt-migrate --CLASSPATH --classpath --bootclasspath --encoding \
         --extdirs --resource --output-class-directory -Xmicrosoft-visualc-tools-root \
         -Xmicrosoft-visualc-tools-version -Xmicrosoft-windows-sdk-root -allowable_client \
         -Xmicrosoft-windows-sdk-version -Xmicrosoft-windows-sys-root -arch_only -bundle_loader \
         -darwin-target-variant -darwin-target-variant-triple -dylib_file -exported_symbols_list \
         -force_load -image_base -init -install_name -multiply_defined -multiply_defined_unused \
         -read_only_relocs -seg_addr_table -seg_addr_table_filename -segs_read_only_addr \
         -segs_read_write_addr -umbrella -unexported_symbols_list -weak_reference_mismatches",
        ONE_MORE,
        Setting,
    ),
    ("-sectobjectsymbols -segaddr", Separate(2), Setting),
    ("-sectalign -sectcreate -sectorder -segcreate -segprot", Separate(3), Setting),
];

/// The table, indexed by spelling.
pub(crate) struct Table {
    rows: HashMap<&'static [u8], (Shape, Meaning)>,
    longest: usize,
}

impl Table {
    pub(crate) fn new() -> Self {
        let rows = ROWS.iter().flat_map(|&(spellings, shape, meaning)| {
            spellings.split(' ').map(move |spelling| (spelling.as_bytes(), (shape, meaning)))
        });
        let rows: HashMap<_, _> = rows.collect();
        let longest = rows.keys().map(|spelling| spelling.len()).max().unwrap_or(0);
        Self { rows, longest }
    }

    /// The length, shape and meaning of the longest spelling that fits the start of `word`.
    pub(crate) fn find(&self, word: &[u8]) -> Option<(usize, Shape, Meaning)> {
        (1..=word.len().min(self.longest)).rev().find_map(|length| {
            let &(shape, meaning) = self.rows.get(&word[..length])?;
            let fits = length == word.len() || !matches!(shape, Flag | Separate(_));
            fits.then_some((length, shape, meaning))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_has_two_rows() {
        let spellings: usize = ROWS.iter().map(|row| row.0.split(' ').count()).sum();
        assert_eq!(Table::new().rows.len(), spellings);
    }
}
