//! Runs `clang -###` on placeholder files to learn the commands of each device link.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::parent_id;
use std::path::Path;
use std::{fs, panic, thread};

use anyhow::{Context, Result, bail, ensure};
use offcc_exec::Runner;
use offcc_options::{joined, strip_prefix};
use offcc_toolchain::{Clang, QueryOutput, parse_commands};

use crate::plan::{Line, LinkTools, LtoTools, Placeholders};
use crate::request::{DeviceFlags, Request, for_triple};
use crate::scan::Format;
use crate::select::Group;
use crate::target::{Family, Target};

/// `cpu_libraries` are Clang flags for the host's libraries, which CPU images link with too.
pub(crate) fn link_tools(
    request: &Request,
    groups: &[Group],
    cpu_libraries: &[OsString],
    runner: &Runner,
    folder: &Path,
) -> Result<LinkTools> {
    let placeholders = Placeholders::create(folder)?;
    let clang = find_clang(request)?;
    let clang = clang.see_through_wrapper().unwrap_or(clang);
    let unwrapped = Clang::at(clang.unwrapped_path())?;
    let dry_run = DryRun { request, clang: &clang, runner, placeholders: &placeholders };
    let (flags, host_triple, is_clang_19) = dry_run.wrapper_settings()?;
    // Clang's driver plans a bundled HIP link from the user's command, so the flags of the user's
    // wrapper script apply. For other links, `clang-linker-wrapper` runs Clang directly.
    let mut queries = Vec::new();
    for group in groups {
        if group.target.family() == Family::Amdgcn && group.is_from_old_driver() {
            queries.push((&clang, dry_run.hip_link_args(&group.target)));
        } else {
            let args = dry_run.device_link_args(group, &flags, is_clang_19, cpu_libraries)?;
            queries.push((&unwrapped, args));
        }
    }
    let lines = dry_run.commands_of_each(&queries)?;
    let (lto, clang) = (find_lto(unwrapped.path()), unwrapped.path().to_owned());
    Ok(LinkTools { clang, host_triple, is_clang_19, flags, placeholders, lto, lines })
}

/// The Clang that `--clang-path` names, else the parent process if it is Clang, else the default.
fn find_clang(request: &Request) -> Result<Clang> {
    if let Some(path) = &request.clang {
        return Clang::at(path);
    }
    if let Ok(path) = fs::read_link(format!("/proc/{}/exe", parent_id()))
        && let Ok(parent) = Clang::at(path)
        && parent.is_clang()
    {
        return Ok(parent);
    }
    Clang::find()
}

fn find_lto(clang: &Path) -> Result<LtoTools, String> {
    let missing = |name: &Path| format!("'{}', which is not installed", name.display());
    let plugin = clang.canonicalize().unwrap_or_default().with_file_name("../lib/LLVMgold.so");
    let plugin = plugin.canonicalize().map_err(|_| missing(&plugin))?;
    let linker = which::which("ld.bfd").map_err(|_| missing("ld.bfd".as_ref()))?;
    Ok(LtoTools { linker, plugin })
}

impl Placeholders {
    fn create(folder: &Path) -> Result<Self> {
        let [object, assembly, output] = ["input.o", "input.s", "output"].map(|it| folder.join(it));
        for path in [&object, &assembly] {
            fs::write(path, "").with_context(|| format!("cannot write '{}'", path.display()))?;
        }
        Ok(Self { object, assembly, output })
    }
}

struct DryRun<'a> {
    request: &'a Request,
    clang: &'a Clang,
    runner: &'a Runner,
    placeholders: &'a Placeholders,
}

impl DryRun<'_> {
    /// The flags that Clang would pass to `clang-linker-wrapper`, the host triple, and whether this
    /// is Clang 19.
    fn wrapper_settings(&self) -> Result<(DeviceFlags, String, bool)> {
        let mut flags = self.request.flags.clone();
        if let Some(triple) = flags.host_triple.clone()
            && (self.request.fatbin_only || !self.request.preferred.is_empty())
        {
            // Clang 19 has neither `--emit-fatbin-only` nor `--should-extract`, so this is a later
            // release and `clang -###` need not run.
            return Ok((flags, triple, false));
        }
        let mut args = self.driver_args(|_| true);
        args.extend(["--offload-link".into(), self.placeholders.object.clone().into()]);
        let stderr = self.run(self.clang, &args)?;
        let answer = QueryOutput::parse(&stderr);
        let not_clang = || format!("'{}' is not Clang", self.clang.path().display());
        let version = answer.release.with_context(not_clang)?.major_version;
        if flags.has_only_host_triple() && !self.request.driver_args.is_empty() {
            // The caller's Clang may have planned a plain host link, without device flags. Take
            // them from the command that it plans with `--offload-link`.
            let line = parse_commands(&stderr).pop().context("Clang plans no link")?;
            flags = Request::parse(&line[1..])?.flags;
        }
        let triple = flags.host_triple.clone().unwrap_or(answer.host_triple);
        Ok((flags, triple, version < 20))
    }

    /// The user's flags that `keep` accepts, without those that choose the offload targets.
    fn driver_args(&self, keep: impl Fn(&[u8]) -> bool) -> Vec<OsString> {
        let targets = ["--offload-arch", "--cuda-gpu-arch", "--no-offload-arch", "--hip-link"];
        let wanted = |arg: &&OsString| {
            let is_target = targets.iter().any(|prefix| strip_prefix(arg, prefix).is_some());
            let is_openmp =
                arg.as_bytes().starts_with(b"-fopenmp") && *arg != "-fopenmp-target-jit";
            !is_target && !is_openmp && keep(arg.as_bytes())
        };
        let mut args: Vec<OsString> = Vec::new();
        for arg in &self.request.driver_args {
            let is_value = args.last().is_some_and(|last| last.as_bytes().starts_with(b"-X"));
            if is_value || wanted(&arg) {
                args.push(arg.clone());
            }
        }
        args
    }

    fn hip_link_args(&self, target: &Target) -> Vec<OsString> {
        // With `-save-temps`, even `-###` would leave a file behind.
        let saves =
            |arg: &[u8]| arg.starts_with(b"-save-temps") || arg.starts_with(b"--save-temps");
        let mut args = self.driver_args(|arg| !saves(arg) && arg != b"--offload-link");
        args.extend(["--hip-link", "-fgpu-rdc", "--no-offload-new-driver"].map(Into::into));
        args.push(format!("--offload-arch={}", target.id).into());
        args.push(self.placeholders.object.clone().into());
        args
    }

    fn device_link_args(
        &self,
        group: &Group,
        flags: &DeviceFlags,
        is_clang_19: bool,
        cpu_libraries: &[OsString],
    ) -> Result<Vec<OsString>> {
        let Target { triple, id } = &group.target;
        ensure!(!triple.starts_with("spir"), "cannot link device code for {triple}");
        let mut args = Args::default();
        args.add(["--no-default-config", &format!("--target={triple}"), "-o"]);
        args.add([&self.placeholders.output]);
        let default_level = is_clang_19.then_some("O2");
        args.add(flags.opt_level.as_deref().or(default_level).map(|it| format!("-{it}")));
        args.add(flags.debug.then_some("-g"));
        let object = [&self.placeholders.object];
        match group.target.family() {
            Family::Nvptx => {
                args.add([format!("-march={id}")]).add([&self.placeholders.assembly]).add(object);
                args.add(flags.cuda_path.iter().map(|path| joined("--cuda-path=", path)));
                let finds_cuda = |arg: &&OsString| {
                    ["--cuda-path", "--ptxas-path="]
                        .iter()
                        .any(|it| strip_prefix(arg, it).is_some())
                };
                let user_flags = self.clang.wrapper_flags().iter().chain(&self.request.driver_args);
                args.add(user_flags.filter(finds_cuda));
                args.add_each("-Xcuda-ptxas", &flags.ptxas);
            }
            Family::Amdgcn => {
                args.add([&format!("-mcpu={id}"), "-flto", "-Wl,--no-undefined"]).add(object);
            }
            Family::Cpu => {
                args.add((!group.target.is_generic()).then(|| format!("-march={id}")));
                let has_bitcode =
                    group.device_files.iter().any(|(_, it)| it.format == Format::Bitcode);
                args.add(has_bitcode.then_some("-flto")).add(["-Wl,--no-undefined"]).add(object);
                args.add(["-Wl,-Bsymbolic", "-shared"]).add(cpu_libraries);
            }
        }
        if group.target.family() != Family::Cpu {
            args.add_each("-Xlinker", flags.llvm.iter().map(|it| joined("--plugin-opt=", it)));
        }
        args.add_each("-Xlinker", for_triple(&flags.linker, triple));
        args.add(for_triple(&flags.compiler, triple));
        Ok(args.0)
    }

    /// Runs the queries in parallel.
    fn commands_of_each(&self, queries: &[(&Clang, Vec<OsString>)]) -> Result<Vec<Vec<Line>>> {
        thread::scope(|scope| {
            let threads = Vec::from_iter(queries.iter().map(|(clang, args)| {
                let run = move || self.run(clang, args);
                (thread::Builder::new().spawn_scoped(scope, run), run)
            }));
            // If no thread could be started, run the query on this one.
            let answers = threads.into_iter().map(|(thread, run)| match thread {
                Ok(thread) => thread.join().unwrap_or_else(|p| panic::resume_unwind(p)),
                Err(_) => run(),
            });
            answers.map(|stderr| Ok(parse_commands(&stderr?))).collect()
        })
    }

    /// Returns the standard error of `clang -### ARGS`, where Clang lists the commands.
    fn run(&self, clang: &Clang, args: &[OsString]) -> Result<Vec<u8>> {
        let mut command = clang.query_command(args);
        // The user has seen Clang's warnings about their own command line.
        command.args(["-w", "-Qunused-arguments", "-fno-color-diagnostics"]);
        let output = self.runner.capture(command)?;
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            let error = stderr.lines().find_map(|line| Some(line.split_once("error: ")?.1));
            bail!("Clang refuses the device link: {}", error.unwrap_or(stderr.trim_end()));
        }
        Ok(output.stderr)
    }
}

#[derive(Default)]
struct Args(Vec<OsString>);

impl Args {
    fn add(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.0.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    fn add_each(&mut self, flag: &str, values: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        for value in values {
            self.add([flag]).add([value]);
        }
    }
}
