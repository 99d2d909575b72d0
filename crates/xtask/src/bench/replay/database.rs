//! Reads the offloading compiles of a `compile_commands.json`, and removes their output flags.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

const LAUNCHERS: [&str; 3] = ["ccache", "sccache", "offcc"];

/// Prefixes of the flags that make a command offload, whatever its file is called.
const OFFLOADING: [&str; 3] = ["--offload-arch", "--cuda-gpu-arch", "-fopenmp-targets"];

/// Flags that name an output. Without `-MF`, a depfile lands beside the new object.
const OUTPUTS: [&str; 5] = ["-o", "-MF", "-MJ", "--output", "--serialize-diagnostics"];

/// Prefixes of the flags that may write elsewhere than beside the object.
const OTHER_OUTPUT_FLAGS: [&str; 15] = [
    "--save-stats",
    "--save-temps",
    "-Wp,-M",
    "-dependency-dot",
    "-dependency-file",
    "-dumpdir",
    "-fmodule-output=",
    "-fmodules-cache-path",
    "-foptimization-record-file",
    "-fproc-stat-report=",
    "-ftime-trace=",
    "-gen-cdb-fragment-path",
    "-save-stats",
    "-save-temps",
    "-stats-file",
];

const DEEPEST_RESPONSE_FILE: usize = 16;

pub(super) struct Entry {
    pub(super) file: String,
    pub(super) directory: PathBuf,
    pub(super) compiler: PathBuf,
    /// Without outputs, and with a `-cuid=` unless the file is OpenMP, which has none.
    pub(super) arguments: Vec<String>,
}

pub(super) fn read(database: &Path) -> Result<Vec<Entry>> {
    let json: Value = serde_json::from_slice(&fs::read(database)?)?;
    let mut entries = Vec::new();
    for (index, item) in json.as_array().context("not a list of commands")?.iter().enumerate() {
        let name = || item["file"].as_str().map_or_else(|| format!("entry {index}"), String::from);
        entries.extend(entry(item, index).with_context(name)?);
    }
    ensure!(!entries.is_empty(), "no command compiles CUDA, HIP or OpenMP for a device");
    Ok(entries)
}

fn entry(item: &Value, index: usize) -> Result<Option<Entry>> {
    let text = |field: &str| item[field].as_str().with_context(|| format!("no \"{field}\""));
    let (file, directory) = (text("file")?.to_owned(), PathBuf::from(text("directory")?));
    let words = match item.get("arguments") {
        Some(arguments) => serde_json::from_value(arguments.clone())?,
        None => split(text("command")?)?,
    };
    let words = expand(words, &directory, 0)?;
    let has = |start: &str| words.iter().any(|word| word.starts_with(start));
    let is_cuda_or_hip = [".cu", ".hip"].iter().any(|end| file.ends_with(end))
        || words.iter().any(|word| word == "-xcuda" || word == "-xhip")
        || words.windows(2).any(|pair| pair == ["-x", "cuda"] || pair == ["-x", "hip"]);
    if !words.iter().any(|word| word == "-c")
        || !(is_cuda_or_hip || OFFLOADING.into_iter().any(has))
    {
        return Ok(None);
    }
    if let Some(flag) = OTHER_OUTPUT_FLAGS.into_iter().find(|flag| has(flag)) {
        bail!("{flag} could write into the project");
    }
    let cuid = (is_cuda_or_hip && !has("-cuid=")).then(|| format!("-cuid=replay{index}"));

    let is_one_of = |word: &str, names: &[&str]| names.iter().any(|n| Path::new(word).ends_with(n));
    let mut words = words.into_iter().skip_while(|word| is_one_of(word, &LAUNCHERS));
    let compiler = words.next().context("no compiler")?;
    ensure!(!is_one_of(&compiler, &["nvcc"]), "the project uses nvcc; configure it with Clang");
    let compiler = if compiler.contains('/') { directory.join(compiler) } else { compiler.into() };
    let arguments = cuid.into_iter().chain(without_outputs(words)).collect();
    Ok(Some(Entry { file, directory, compiler, arguments }))
}

fn split(line: &str) -> Result<Vec<String>> {
    shlex::split(line).context("a quote is not closed")
}

/// Expands response files, which could hide an output.
fn expand(words: Vec<String>, directory: &Path, depth: usize) -> Result<Vec<String>> {
    ensure!(
        depth <= DEEPEST_RESPONSE_FILE,
        "response files nest over {DEEPEST_RESPONSE_FILE} deep"
    );
    let mut expanded = Vec::new();
    for word in words {
        match word.strip_prefix('@') {
            Some(name) => {
                let text = fs::read_to_string(directory.join(name)).context(word.clone())?;
                expanded.extend(expand(split(&text)?, directory, depth + 1)?);
            }
            None => expanded.push(word),
        }
    }
    Ok(expanded)
}

fn without_outputs(mut words: impl Iterator<Item = String>) -> Vec<String> {
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        if OUTPUTS.contains(&word.as_str()) {
            words.next();
        } else if word.starts_with("-X") || word == "-mllvm" {
            // The next word is a flag for another tool, even if it starts with `-o`.
            kept.push(word);
            kept.extend(words.next());
        } else if !OUTPUTS.iter().any(|flag| word.starts_with(flag)) {
            kept.push(word);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn replayed(file: &str, command: &str) -> Result<Option<String>> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("flags"), "-O2\n-o 'hidden file.o'")?;
        let item = json!({"directory": folder.path(), "file": file, "command": command});
        let line =
            |entry: Entry| format!("{} {}", entry.compiler.display(), entry.arguments.join(" "));
        Ok(entry(&item, 7)?.map(line))
    }

    #[test]
    fn outputs_and_launchers_go_and_only_offloading_commands_stay() {
        let line = |file, command| replayed(file, command).unwrap();
        assert_eq!(
            line("a.cu", "/bin/ccache cxx -MD -MF a.d -MFb.d @flags -oa.o -mllvm -opt -c a.cu"),
            Some("cxx -cuid=replay7 -MD -O2 -mllvm -opt -c a.cu".into())
        );
        assert_eq!(
            line("a.c", "cc -fopenmp --offload-arch=sm_80 -c a.c -o a.o"),
            Some("cc -fopenmp --offload-arch=sm_80 -c a.c".into())
        );
        assert_eq!(
            line("a.c", "cc -x hip -cuid=x -c a.c"),
            Some("cc -x hip -cuid=x -c a.c".into())
        );
        assert_eq!(line("a.c", "cc -fopenmp -save-temps -c a.c"), None);
    }

    #[test]
    fn a_command_that_cannot_be_replayed_is_refused_with_the_cause() {
        let error = |command| replayed("a.cu", command).unwrap_err().to_string();
        assert!(error("cxx -save-temps -c a.cu").contains("-save-temps could write"));
        assert!(error("/opt/nvcc -c a.cu").contains("uses nvcc"));
        assert!(error("cxx -c 'a.cu").contains("quote"));
    }
}
