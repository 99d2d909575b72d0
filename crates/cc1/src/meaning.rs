//! The questions that offcc asks of a `clang -cc1` command.

/// One thing that a flag says or does. A flag may have several meanings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    // What the pass compiles, and for which target.
    Triple,
    TargetCpu,
    TargetFeature,
    MainFileName,
    Language,
    LanguageStandard,
    ResourceDir,
    CudaDevice,
    OpenMpDevice,
    /// OpenMP's directives are parsed.
    OpenMp,
    /// Any `-fopenmp…` flag.
    OpenMpOption,
    OffloadTargets,
    Cuid,
    Exceptions,
    LongDoubleSize,
    SourceDateEpoch,

    // What it writes.
    /// It chooses code as the output: an object, assembly or IR.
    EmitsCode,
    EmitsObject,
    EmitsAssembly,
    EmitsBitcode,
    EmitsIrText,
    EmitsNothing,
    EmitsPreprocessed,
    Output,
    Depfile,
    DepfileTarget,
    DepfilePhonyTargets,
    /// It names a further output, which the plan tracks.
    SideOutput,
    /// The start of the names of side files, which writes none by itself.
    DumpFolder,
    StatsFile,
    AppendsStats,
    /// It names code from the other side's passes: a fat binary, a package, or the host's IR.
    OtherSidesCode,

    // Preprocessing.
    Define,
    ForcedInclude,
    IncludeFolder,
    QuoteFolder,
    SystemFolder,
    /// A folder that Clang searches without being told to.
    BuiltinFolder,
    /// Any other folder in which only the preprocessor looks.
    OtherHeaderFolder,

    // Code generation.
    /// It names bitcode that the front end links in, such as a device library.
    LinkedBitcode,
    OptimizationLevel,
    LlvmOption,
    Lto,
    Sanitizer,
    DebugInfoKind,
    /// No pass of LLVM runs, as in the first host pass of OpenMP.
    SkipsLlvmPasses,
    SkipsOptimizer,

    // Diagnostics.
    Warning,
    WarningsAsErrors,
    NoWarnings,
    SystemHeaderWarnings,
    AbsolutePathsInDiagnostics,
    Colours,

    // For the cache.
    /// It names the working folder, which Clang ignores without a [`Self::RecordsFolder`] flag.
    CompilationDir,
    /// With it, the compiler records its working folder, or finds files by that folder's name.
    RecordsFolder,
    /// With it, the source's whole path, or a hash of that, may reach the output.
    UsesSourcePath,
    /// Its value is `OLD=NEW`, and it rewrites the start of the paths that are recorded.
    PrefixMap,
    /// Such a map for debug information.
    DebugPrefixMap,
    /// Such a map for `__FILE__` and its like.
    MacroPrefixMap,
    /// Its value is the user's command line, for the object to record.
    RecordedCommand,
    /// Its output has timings or counts of one run, so no two are alike.
    MeasuresRun,
    RecordsFileDates,
    /// With it, Clang keeps compiled modules in a cache of its own.
    ModuleCache,
    /// It writes a file that the plan does not track, or loads code that may.
    WritesUntrackedFile,

    // For the shortcuts.
    /// The pass prints, reads or writes more than the shortcuts account for.
    NoShortcuts,
    /// The compiler has more state for a precompiled header to lose, saves it in another way, or
    /// hides which file a diagnostic comes from.
    NoPreamble,
    /// The parser looks for files that the preprocessor does not.
    ParserUsesFiles,
    /// It differs from source to source, and does not affect a precompiled header.
    PerSource,
    /// It acts only before there is IR, and so affects the back end only through the IR.
    FrontEndOnly,
    /// The same, unless inline assembly includes a file from such a folder.
    HeaderSearch,
    /// The back end reads or writes files of its own, which a remote worker would not have.
    BackEndUsesFiles,
    /// With it, the output of `-E` is not all that the parser gets.
    ChangesPreprocessedText,
    /// The object holds bitcode beside its code.
    EmbedsBitcode,
    /// The compiler pads the embedded device code or copies it elsewhere, so the host pass cannot
    /// run with a placeholder.
    ChangesEmbeddedCode,
}
