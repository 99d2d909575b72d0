//! Makes a job of each kind of command that Clang's driver runs, with its policy and strategy.

mod side_files;
mod varying;

use std::ffi::OsString;

use offcc_cc1::{Args, Meaning, Tag};
use offcc_job::{
    CachePolicy, Command, Job, Policy, PreambleScope, RemotePolicy, Role, Strategy, Subject,
    Variables,
};

pub use varying::configuration_varies;

const MIB: u64 = 1 << 20;

/// Prefixes of the variables that compilers, their helpers or the loader read.
const READ_BY_TOOLS: [&str; 20] = [
    "AMD",
    "CLANG_",
    "COMPILER_PATH",
    "COMPRESSED_BUNDLE_",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "CUDA",
    "C_INCLUDE_PATH",
    "GCC_",
    "HIP",
    "LD_",
    "LIBRARY_PATH",
    "LLD_",
    "LLVM_",
    "NVLINK",
    "NVVM",
    "OFFLOAD_BUNDLER_",
    "PTX",
    "ROCM",
    "SOURCE_DATE_EPOCH",
];
/// Prefixes of the variables that change what a tool does. A remote worker would not have them.
const LOCAL_ONLY: [&str; 8] =
    ["AMD_SPLIT", "LD_AUDIT", "LD_PRELOAD", "LLD_", "LLVM_OVERRIDE", "NVLINK", "NVVM", "PTX"];

/// Flags that make a job uncacheable, each with the reason that the user sees.
const UNCACHEABLE: [(Meaning, &str); 3] = [
    (Meaning::MeasuresRun, "measures this very run"),
    (Meaning::RecordsFileDates, "records the dates of files"),
    (Meaning::ModuleCache, "keeps a cache of its own"),
];

/// A `clang -cc1` job. `tags` has one tag for each of the command's arguments.
pub fn compiler(
    subject: Subject,
    command: Command,
    tags: Vec<Tag>,
    preambles: PreambleScope,
) -> Job {
    let words = words_of(&command);
    let args = Args::new(&words, &tags);
    let mut cache = cache_policy(&words);
    let positions = |meaning| {
        let tagged = tags.iter().enumerate();
        tagged.filter(move |(_, tag)| tag.has(meaning)).map(|(position, _)| position)
    };
    cache.depfile_arg = positions(Meaning::Depfile).next_back();
    cache.depends_on_folder = args.has(Meaning::RecordsFolder);
    if !cache.depends_on_folder {
        cache.unkeyed_args = positions(Meaning::CompilationDir).collect();
    }
    // If `OFFCC_PREAMBLE` limits preambles, do not reuse results made without that limit.
    match preambles {
        PreambleScope::All => {}
        PreambleScope::System => cache.key_extras.push("OFFCC_PREAMBLE=system".into()),
        PreambleScope::Off => cache.key_extras.push("OFFCC_PREAMBLE=off".into()),
    }
    cache.uncacheable = cache.uncacheable.or_else(|| uncacheable_flag(&args));

    let language = args.last_value(Meaning::Language).unwrap_or_default();
    if language != "ir" {
        // OpenMP names its kernels after inodes. So do CUDA and HIP where there is no unit ID.
        let lacks_unit_id = (language == "cuda" || language == "hip") && !args.has(Meaning::Cuid);
        cache.uses_inodes =
            lacks_unit_id || args.has(Meaning::OffloadTargets) || args.has(Meaning::OpenMpDevice);
        cache.uses_clock = !args.has(Meaning::SourceDateEpoch);
        if !cache.uses_clock {
            // `SOURCE_DATE_EPOCH` is formatted in UTC, but with the time zone's leap seconds.
            cache.keyed_variables.names = strings(&["TZ", "TZDIR"]);
        }
    }
    let policy = Policy {
        may_write_side_files: side_files::of_compiler(&args),
        ..heavy_tool_policy(cache, 1024 * MIB)
    };
    let strategy = Strategy::ClangPass { tags, preambles };
    Job { policy, strategy, ..Job::new(subject, command) }
}

fn uncacheable_flag(args: &Args) -> Option<String> {
    UNCACHEABLE.iter().find_map(|&(meaning, effect)| {
        let flag = args.with(meaning).next()?.to_string_lossy();
        Some(format!("a flag {effect}: '{}'", flag.split('=').next()?))
    })
}

/// A job for `ptxas`, an assembler, a device linker or `fatbinary`, as the subject's role says.
pub fn tool(subject: Subject, command: Command) -> Job {
    let words = words_of(&command);
    // `clang -cc1as` spells its flags as the compiler does.
    let args = Args::new(&words, &offcc_cc1::parse(&words));
    let cache = CachePolicy {
        depends_on_folder: args.has(Meaning::RecordsFolder),
        // A cubin's line table has the date of each source.
        probes_for_dates: subject.role == Role::Ptxas,
        ..cache_policy(&words)
    };
    let (mut policy, strategy) = match subject.role {
        Role::Ptxas => (heavy_tool_policy(cache, 1024 * MIB), Strategy::Ptxas),
        Role::DeviceLink => (heavy_tool_policy(cache, 1024 * MIB), Strategy::DeviceLink),
        Role::Assembler => (heavy_tool_policy(cache, 256 * MIB), Strategy::Tool),
        _ => (light_tool_policy(cache), Strategy::Tool),
    };
    policy.may_write_side_files = match words.first() {
        Some(first) if first == "-cc1as" => side_files::of_compiler(&args),
        _ => side_files::of_tool(&command),
    };
    Job { policy, strategy, ..Job::new(subject, command) }
}

/// A job for one of offcc's packaging subcommands, which write only their artifacts.
pub fn own_tool(subject: Subject, command: Command) -> Job {
    let policy = light_tool_policy(cache_policy(&words_of(&command)));
    Job { policy, ..Job::new(subject, command) }
}

/// A job for `offcc link-wrapper`. It caches its own jobs, and reserves memory for them.
pub fn link_wrapper(subject: Subject, command: Command) -> Job {
    let may_write_side_files = side_files::of_link_wrapper(&command);
    let policy = Policy { may_write_side_files, ..Policy::default() };
    Job { policy, ..Job::new(subject, command) }
}

/// A job for `clang -###`.
pub fn query(command: Command) -> Job {
    let words = words_of(&command);
    let mut cache = cache_policy(&words);
    cache.keyed_variables.names = strings(&["PATH", "HOME", "CCC_OVERRIDE_OPTIONS"]);
    cache.probes_for_presence = true;
    cache.depends_on_folder = true;
    let names_config_file = words.iter().any(|it| it.as_encoded_bytes().starts_with(b"--config"));
    Job {
        policy: light_tool_policy(cache),
        strategy: Strategy::ClangQuery { names_config_file },
        ..Job::new(Subject::new(Role::Query, "asking Clang"), command)
    }
}

/// The cache policy that all tools start from.
fn cache_policy(words: &[OsString]) -> CachePolicy {
    let keyed_variables = Variables {
        prefixes: strings(&READ_BY_TOOLS),
        // These choose among the GPUs at run time, and differ from one batch job to the next.
        excluded_suffixes: strings(&["_VISIBLE_DEVICES"]),
        ..Variables::default()
    };
    CachePolicy { keyed_variables, uncacheable: varying::reason(words), ..CachePolicy::default() }
}

fn light_tool_policy(cache: CachePolicy) -> Policy {
    Policy { cache: Some(cache), memory_guess: Some(64 * MIB), ..Policy::default() }
}

fn heavy_tool_policy(cache: CachePolicy, memory_guess: u64) -> Policy {
    let remote = RemotePolicy {
        sent_variables: Variables { names: strings(&["SOURCE_DATE_EPOCH"]), ..Default::default() },
        local_only_variables: Variables { prefixes: strings(&LOCAL_ONLY), ..Default::default() },
    };
    Policy {
        cache: Some(cache),
        remote: Some(remote),
        memory_guess: Some(memory_guess),
        may_write_side_files: false,
        is_allocation_heavy: true,
    }
}

/// The arguments, with a plain name for each artifact. No policy depends on such a name.
fn words_of(command: &Command) -> Vec<OsString> {
    command.args.iter().map(|arg| arg.resolve(&|_, _| "file".into())).collect()
}

fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.into()).collect()
}
