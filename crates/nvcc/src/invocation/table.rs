//! The flags of nvcc that offcc acts on, and those whose value it must not take for a flag.

use bstr::ByteSlice;

#[derive(Clone, Copy)]
pub(super) enum Meaning {
    /// Only nvcc needs to understand it.
    Setting,
    Architecture,
    Info,
    Verbose,
    Keep,
    KeepFolder,
    Threads,
    Output,
    OutputFolder,
    Target,
    PhonyTargets,
    Dependencies {
        system: bool,
        compile: bool,
    },
    OptionFiles,
    /// It makes nvcc do something that its listing does not show, or leaves nothing to plan.
    Unplanned,
}

pub(super) struct Flag<'a> {
    pub(super) meaning: Meaning,
    pub(super) takes_value: bool,
    /// The value, if it is in the same word.
    pub(super) joined: Option<&'a [u8]>,
}

/// Each meaning with the spellings of its flags.
const SWITCHES: &[(Meaning, &str)] = &[
    (Meaning::Info, "--help -h --version -V --dryrun -dryrun"),
    (Meaning::Info, "--list-gpu-code -code-ls --list-gpu-arch -arch-ls"),
    (Meaning::Verbose, "--verbose -v"),
    (Meaning::Keep, "--keep -keep --save-temps -save-temps"),
    (Meaning::PhonyTargets, "--generate-dependency-targets -MP"),
    (dependencies(true, false), "--generate-dependencies -M"),
    (dependencies(false, false), "--generate-nonsystem-dependencies -MM"),
    (dependencies(true, true), "--generate-dependencies-with-compile -MD"),
    (dependencies(false, true), "--generate-nonsystem-dependencies-with-compile -MMD"),
    (Meaning::Unplanned, "--preprocess -E --cuda -cuda --run -run --lib -lib"),
    (Meaning::Unplanned, "--clean-targets -clean --objdir-as-tempdir -objtemp"),
];

const WITH_VALUE: &[(Meaning, &str)] = &[
    (Meaning::Architecture, "--gpu-architecture -arch --gpu-code -code --generate-code -gencode"),
    (Meaning::KeepFolder, "--keep-dir -keep-dir"),
    (Meaning::Threads, "--threads -t"),
    (Meaning::Output, "--output-file -o"),
    (Meaning::OutputFolder, "--output-directory -odir"),
    (Meaning::Target, "--dependency-target-name -MT"),
    (Meaning::OptionFiles, "--options-file -optf"),
    (Meaning::Unplanned, "--time -time --fdevice-time-trace -fdevice-time-trace"),
    (Meaning::Unplanned, "--input-drive-prefix -idp --dependency-drive-prefix -ddp"),
    (Meaning::Unplanned, "--drive-prefix -dp"),
    (
        Meaning::Setting,
        "--compiler-options --linker-options --archive-options --run-args -run-args",
    ),
    (Meaning::Setting, "--ptxas-options --nvlink-options --dependency-output -MF"),
    (Meaning::Setting, "--define-macro -D --undefine-macro -U --pre-include -include"),
    (Meaning::Setting, "--include-path -I --system-include -isystem --library-path -L"),
];

const fn dependencies(system: bool, compile: bool) -> Meaning {
    Meaning::Dependencies { system, compile }
}

pub(super) fn find(word: &[u8]) -> Option<Flag<'_>> {
    if !word.starts_with(b"-") {
        return None;
    }
    let (name, joined) = match word.strip_prefix(b"-t") {
        Some(count) if count.first().is_some_and(u8::is_ascii_digit) => (&word[..2], Some(count)),
        _ => word.split_once_str("=").map_or((word, None), |(name, value)| (name, Some(value))),
    };
    let among = |rows: &[(Meaning, &str)]| {
        let has_name = |names: &str| names.split(' ').any(|it| it.as_bytes() == name);
        rows.iter().find(|(_, names)| has_name(names)).map(|(meaning, _)| *meaning)
    };
    if let Some(meaning) = among(SWITCHES) {
        return Some(Flag { meaning, takes_value: false, joined });
    }
    // `-Xcompiler`, `-Xptxas` and others, some of which the help does not list.
    let for_a_tool = name.starts_with(b"-X").then_some(Meaning::Setting);
    Some(Flag { meaning: among(WITH_VALUE).or(for_a_tool)?, takes_value: true, joined })
}
