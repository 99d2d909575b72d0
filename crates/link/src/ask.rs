//! Asks `clang -###` for each tool's settings, with placeholders for the files.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::{fs, panic, thread};

use anyhow::{Context, Result, bail, ensure};
use offcc_exec::Runner;
use offcc_options::{joined, strip_prefix};
use offcc_toolchain::{Answer, Clang, parse_commands};

use crate::plan::LtoTools;
use crate::request::{DeviceFlags, Request, for_triple};
use crate::scan::{Format, Scheme};
use crate::select::Group;
use crate::target::{Family, Target};

/// One command of Clang's answer, as its words.
pub(crate) type Line = Vec<OsString>;

/// Everything that planning needs to know of the toolchain.
pub(crate) struct LinkTools {
    /// Clang itself, without the user's wrapper if there is one.
    pub(crate) clang: PathBuf,
    pub(crate) host_triple: String,
    /// Clang 19 has the old offload entries, and its wrapper runs LTO itself.
    pub(crate) is_clang_19: bool,
    pub(crate) flags: DeviceFlags,
    pub(crate) placeholders: Placeholders,
    /// The tools, or which of them is missing.
    pub(crate) lto: Result<LtoTools, String>,
    /// For each group, the commands with which Clang would link it. The last is the linker's.
    pub(crate) lines: Vec<Vec<Line>>,
}

pub(crate) struct Placeholders {
    pub(crate) object: PathBuf,
    pub(crate) assembly: PathBuf,
    pub(crate) output: PathBuf,
}

/// `cpu_libraries` are Clang flags for the host's libraries, which CPU images link with too.
pub(crate) fn ask(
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
    let asker = Asker { request, clang: &clang, runner, placeholders: &placeholders };
    let (flags, host_triple, is_clang_19) = asker.general_settings()?;
    // Clang's driver plans a bundled link from the user's command, to which a wrapper adds its
    // flags. For any other, Clang's linker wrapper runs Clang itself with flags of its own.
    let question = |group: &Group| match group.target.family() {
        Family::Amdgcn if is_bundled(group) => Ok((&clang, asker.hip_link_question(&group.target))),
        _ => Ok((&unwrapped, asker.device_question(group, &flags, is_clang_19, cpu_libraries)?)),
    };
    let questions = groups.iter().map(question).collect::<Result<Vec<_>>>()?;
    let lines = asker.commands_of_each(&questions)?;
    let (lto, clang) = (find_lto(unwrapped.path()), unwrapped.path().to_owned());
    Ok(LinkTools { clang, host_triple, is_clang_19, flags, placeholders, lto, lines })
}

/// Whether Clang would link the group without its linker wrapper.
pub(crate) fn is_bundled(group: &Group) -> bool {
    group.pieces.iter().all(|(_, piece)| piece.scheme == Scheme::Bundle)
}

fn find_clang(request: &Request) -> Result<Clang> {
    let caller = || Clang::at(fs::read_link(format!("/proc/{}/exe", parent_id())).ok()?).ok();
    match &request.clang {
        Some(path) => Clang::at(path),
        None => caller().filter(Clang::is_clang).map_or_else(Clang::find, Ok),
    }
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

struct Asker<'a> {
    request: &'a Request,
    clang: &'a Clang,
    runner: &'a Runner,
    placeholders: &'a Placeholders,
}

impl Asker<'_> {
    /// The wrapper's flags, the host triple, and whether this is Clang 19.
    fn general_settings(&self) -> Result<(DeviceFlags, String, bool)> {
        let mut flags = self.request.flags.clone();
        if let Some(triple) = flags.host_triple.clone()
            && (self.request.fatbin_only || !self.request.preferred.is_empty())
        {
            // Clang 19 has neither flag, which saves asking.
            return Ok((flags, triple, false));
        }
        let mut question = self.driver_args(|_| true);
        question.extend(["--offload-link".into(), self.placeholders.object.clone().into()]);
        let stderr = self.answer(self.clang, &question)?;
        let answer = Answer::parse(&stderr);
        let not_clang = || format!("'{}' is not Clang", self.clang.path().display());
        let version = answer.dialect.with_context(not_clang)?.major_version;
        if flags.name_only_the_host() && !self.request.driver_args.is_empty() {
            // Clang may have planned a plain host link, whose line says nothing of devices.
            let line = parse_commands(&stderr).pop().context("Clang plans no link")?;
            flags = Request::parse(&line[1..])?.flags;
        }
        let triple = flags.host_triple.clone().unwrap_or(answer.host_triple);
        Ok((flags, triple, version < 20))
    }

    /// The user's flags, less those that choose what to offload to.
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
            args.extend((is_value || wanted(&arg)).then(|| arg.clone()));
        }
        args
    }

    fn hip_link_question(&self, target: &Target) -> Vec<OsString> {
        // With `-save-temps`, even `-###` would leave a file behind.
        let saves =
            |arg: &[u8]| arg.starts_with(b"-save-temps") || arg.starts_with(b"--save-temps");
        let mut question = self.driver_args(|arg| !saves(arg) && arg != b"--offload-link");
        question.extend(["--hip-link", "-fgpu-rdc", "--no-offload-new-driver"].map(Into::into));
        question.push(format!("--offload-arch={}", target.id).into());
        question.push(self.placeholders.object.clone().into());
        question
    }

    fn device_question(
        &self,
        group: &Group,
        flags: &DeviceFlags,
        is_clang_19: bool,
        cpu_libraries: &[OsString],
    ) -> Result<Vec<OsString>> {
        let Target { triple, id } = &group.target;
        ensure!(!triple.starts_with("spir"), "cannot link device code for {triple}");
        let mut question = Question::default();
        question.add(["--no-default-config", &format!("--target={triple}"), "-o"]);
        question.add([&self.placeholders.output]);
        let default_level = is_clang_19.then_some("O2");
        question.add(flags.opt_level.as_deref().or(default_level).map(|it| format!("-{it}")));
        question.add(flags.debug.then_some("-g"));
        let object = [&self.placeholders.object];
        match group.target.family() {
            Family::Nvptx => {
                question
                    .add([format!("-march={id}")])
                    .add([&self.placeholders.assembly])
                    .add(object);
                question.add(flags.cuda_path.iter().map(|path| joined("--cuda-path=", path)));
                let finds_cuda = |arg: &&OsString| {
                    ["--cuda-path", "--ptxas-path="]
                        .iter()
                        .any(|it| strip_prefix(arg, it).is_some())
                };
                let user_flags = self.clang.wrapper_flags().iter().chain(&self.request.driver_args);
                question.add(user_flags.filter(finds_cuda));
                question.add_each("-Xcuda-ptxas", &flags.ptxas);
            }
            Family::Amdgcn => {
                question.add([&format!("-mcpu={id}"), "-flto", "-Wl,--no-undefined"]).add(object);
            }
            Family::Cpu => {
                question.add((!group.target.is_generic()).then(|| format!("-march={id}")));
                let has_bitcode = group.pieces.iter().any(|(_, it)| it.format == Format::Bitcode);
                question
                    .add(has_bitcode.then_some("-flto"))
                    .add(["-Wl,--no-undefined"])
                    .add(object);
                question.add(["-Wl,-Bsymbolic", "-shared"]).add(cpu_libraries);
            }
        }
        if group.target.family() != Family::Cpu {
            question.add_each("-Xlinker", flags.llvm.iter().map(|it| joined("--plugin-opt=", it)));
        }
        question.add_each("-Xlinker", for_triple(&flags.linker, triple));
        question.add(for_triple(&flags.compiler, triple));
        Ok(question.0)
    }

    fn commands_of_each(&self, questions: &[(&Clang, Vec<OsString>)]) -> Result<Vec<Vec<Line>>> {
        thread::scope(|scope| {
            let threads = Vec::from_iter(questions.iter().map(|(clang, question)| {
                let answer = move || self.answer(clang, question);
                (thread::Builder::new().spawn_scoped(scope, answer), answer)
            }));
            // Without a thread, the question only takes longer.
            let answers = threads.into_iter().map(|(thread, answer)| match thread {
                Ok(thread) => thread.join().unwrap_or_else(|p| panic::resume_unwind(p)),
                Err(_) => answer(),
            });
            answers.map(|stderr| Ok(parse_commands(&stderr?))).collect()
        })
    }

    fn answer(&self, clang: &Clang, question: &[OsString]) -> Result<Vec<u8>> {
        let mut command = clang.settings_command(question);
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
struct Question(Vec<OsString>);

impl Question {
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
