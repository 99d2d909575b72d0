//! How the cache, the scheduler and a cluster must treat each of nvcc's tools.

use std::env;
use std::path::Path;

use offcc_cache::environment_digest;
use offcc_job::{Arg, CachePolicy, Command, Job, Policy, RemotePolicy, Role, Subject, Variables};

use crate::Invocation;
use crate::invocation::{APPENDED_FLAGS, ONE_THREAD};
use crate::steps::{Step, Tool};

const MIB: u64 = 1 << 20;

/// Prefixes of the variables that NVIDIA's tools or the loader read.
const READ_BY_NVIDIA: &str = "CAN_FINALIZE CICC CUDA DUMP_KNOBS EDG_ LD_ LIBNVVM LLVM_ NOCOLOR \
    NV_ NVLINK NVVM OCG PTX USR_INCLUDE";
/// The same for GCC, Clang and their assemblers. The locale chooses the language of messages.
const READ_BY_HOST: &str = "BINUTILS_ROOT CCC_ CLANG_ COLUMNS COMPILER_PATH CPATH \
    CPLUS_INCLUDE_PATH C_INCLUDE_PATH DEB_BUILD_OPTIONS G++_ROOT GCC_ LANG LC_ LD_ LLVM_ \
    SOURCE_DATE_EPOCH TERM_URLS CC_";
/// Prefixes of the variables that change what a tool does. A remote worker would not have them.
const LOCAL_ONLY: &str =
    "EDG_ LD_AUDIT LD_PRELOAD LIBNVVM LLVM_OVERRIDE NV_NVVM NVLINK NVVM OCG PTX";
/// GCC's compilers proper, and assemblers.
const RUN_BY_HOST: &str = "/cc1 /cc1plus /as -as";

/// The job that asks nvcc for its listing.
pub fn query(nvcc: &Path, invocation: &Invocation) -> Job {
    let cache = CachePolicy {
        // `nvcc.profile` may use any variable.
        key_extras: vec![format!("environment {}", environment_digest())],
        // It asks the host compiler for its version. The empty suffix allows any program, since the
        // key has every variable.
        child_programs: vec![String::new()],
        uncacheable: invocation.asks_for_native.then(|| "it asks for this machine's GPUs".into()),
        probes_for_presence: true,
        depends_on_folder: true,
        ..CachePolicy::default()
    };
    let mut command =
        Command::new(nvcc, invocation.query_args().into_iter().map(Arg::Text).collect());
    if invocation.has_threads {
        let mut flags = env::var_os(APPENDED_FLAGS).unwrap_or_default();
        flags.push(ONE_THREAD);
        command.variables.push((APPENDED_FLAGS.into(), flags));
    }
    Job { policy: light(cache), ..Job::new(Subject::new(Role::Query, "asking nvcc"), command) }
}

pub(crate) fn of_step(step: &Step) -> Policy {
    let mut cache = CachePolicy { keyed_variables: starting(READ_BY_NVIDIA), ..Default::default() };
    match step.tool {
        Tool::Preprocessor => light(of_host_compiler(step)),
        Tool::HostCompiler => heavy(of_host_compiler(step)),
        Tool::HostLinker => Policy::default(),
        Tool::Fatbinary | Tool::DependencyFilter => light(cache),
        Tool::Cudafe => {
            // The module ID has a hash of the source's absolute path.
            cache.depends_on_folder = true;
            heavy(cache)
        }
        Tool::Cicc => {
            cache.depends_on_folder = step.has("-g") || step.has("-generate-line-info");
            heavy(cache)
        }
        Tool::Ptxas | Tool::Nvlink => {
            // `nvlink` searches it for `-l`.
            cache.keyed_variables.prefixes.push("LIBRARY_PATH".into());
            // A cubin's line table has the date of each source.
            cache.probes_for_dates = step.tool == Tool::Ptxas || step.has("-dlto");
            heavy(cache)
        }
    }
}

/// For `offcc nvcc-step`.
pub(crate) fn of_helper() -> Policy {
    light(CachePolicy { keyed_variables: starting("LD_"), ..CachePolicy::default() })
}

fn of_host_compiler(step: &Step) -> CachePolicy {
    let flags = step.host_flags;
    CachePolicy {
        keyed_variables: starting(READ_BY_HOST),
        child_programs: words(RUN_BY_HOST),
        uncacheable: flags.is_native.then(|| "it asks for this machine's processor".into()),
        depends_on_folder: flags.has_debug_info,
        uses_clock: true,
        ..CachePolicy::default()
    }
}

fn light(cache: CachePolicy) -> Policy {
    Policy { cache: Some(cache), memory_guess: Some(64 * MIB), ..Policy::default() }
}

fn heavy(cache: CachePolicy) -> Policy {
    let remote = RemotePolicy { local_only_variables: starting(LOCAL_ONLY), ..Default::default() };
    Policy {
        cache: Some(cache),
        remote: Some(remote),
        memory_guess: Some(1024 * MIB),
        may_write_side_files: false,
        is_allocation_heavy: true,
    }
}

fn starting(prefixes: &str) -> Variables {
    // These choose among the GPUs at run time, and differ from one batch job to the next.
    let excluded_suffixes = words("_VISIBLE_DEVICES");
    Variables { prefixes: words(prefixes), excluded_suffixes, ..Variables::default() }
}

fn words(list: &str) -> Vec<String> {
    list.split(' ').map(String::from).collect()
}
