//! The outcome of an action: its `ActionResult`, checked, with the outputs downloaded.

use std::collections::BTreeMap;
use std::time::Duration;

use prost::Message;

use crate::connection::Connection;
use crate::{Action, Digest, Error, Result, download, proto, tree};

/// The result of a command that ran to its end, whatever its exit code.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub exit_code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Those of the declared outputs that the command wrote as plain files, and the files in its
    /// `output_folders`.
    pub outputs: BTreeMap<String, Output>,
    /// The digests of the action's `hashed_outputs`, which are not among `outputs`.
    pub digests: BTreeMap<String, Digest>,
    /// Whether it came from the action cache. `worker` and `run_time` then describe the original
    /// run.
    pub was_cached: bool,
    /// Empty if the server does not say.
    pub worker: String,
    /// The command's own time. Zero if the server does not say.
    pub run_time: Duration,
    /// The time spent in `Execute` calls, measured by the client. Zero if there were none.
    pub wait_time: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    pub contents: Vec<u8>,
    pub is_executable: bool,
}

/// `None` if the server has lost some of the contents.
pub(crate) async fn fetch(
    connection: &Connection,
    action: &Action,
    result: proto::ActionResult,
) -> Result<Option<Outcome>> {
    let mut digests = Vec::new();
    for digest in [&result.stdout_digest, &result.stderr_digest] {
        // Some servers send a blank digest for no text.
        let digest = digest.as_ref().filter(|digest| digest.size_bytes != 0);
        digests.push(digest.map_or(Ok(Digest::of(&[])), |it| Digest::from_proto(Some(it)))?);
    }
    let (mut files, mut hashed) = (Vec::new(), BTreeMap::new());
    for file in result.output_files {
        if !action.outputs.contains(&file.path) {
            return Err(undeclared(connection, &file.path));
        }
        let digest = Digest::from_proto(file.digest.as_ref())?;
        if action.hashed_outputs.contains(&file.path) {
            hashed.insert(file.path, digest);
        } else {
            digests.push(digest);
            files.push(file);
        }
    }
    for folder in &result.output_directories {
        if !action.output_folders.contains(&folder.path) {
            return Err(undeclared(connection, &folder.path));
        }
        let Some(inside) = files_in(connection, folder).await? else { return Ok(None) };
        for file in inside {
            digests.push(Digest::from_proto(file.digest.as_ref())?);
            files.push(file);
        }
    }
    let Some(contents) = download::all(connection, &digests).await? else { return Ok(None) };
    let mut contents = contents.into_iter();
    // A server gives each stream either by digest or inline.
    let stdout = contents.next().filter(|text| !text.is_empty()).unwrap_or(result.stdout_raw);
    let stderr = contents.next().filter(|text| !text.is_empty()).unwrap_or(result.stderr_raw);
    let output = |(file, contents): (proto::OutputFile, _)| {
        (file.path, Output { contents, is_executable: file.is_executable })
    };
    let run = result.execution_metadata.unwrap_or_default();
    Ok(Some(Outcome {
        exit_code: result.exit_code,
        stdout,
        stderr,
        outputs: files.into_iter().zip(contents).map(output).collect(),
        digests: hashed,
        was_cached: false,
        worker: connection.printable(&run.worker),
        run_time: between(&run.execution_start_timestamp, &run.execution_completed_timestamp),
        wait_time: Duration::ZERO,
    }))
}

/// `None` if the server has lost the list.
async fn files_in(
    connection: &Connection,
    folder: &proto::OutputDirectory,
) -> Result<Option<Vec<proto::OutputFile>>> {
    let digest = Digest::from_proto(folder.tree_digest.as_ref())?;
    let Some(tree) = download::all(connection, &[digest]).await? else { return Ok(None) };
    let tree = proto::Tree::decode(&*tree[0])
        .map_err(|_| Error::server("a result holds a malformed folder"))?;
    let file = |proto::FileNode { name, digest, is_executable }| {
        let path = format!("{}/{name}", folder.path);
        tree::check_path(&path).map_err(|_| undeclared(connection, &path))?;
        Ok(proto::OutputFile { path, digest, is_executable })
    };
    tree.root.unwrap_or_default().files.into_iter().map(file).collect::<Result<_>>().map(Some)
}

fn undeclared(connection: &Connection, path: &str) -> Error {
    Error::server(format!(
        "a result holds '{}', which is not an output",
        connection.printable(path)
    ))
}

fn between(start: &Option<proto::Time>, end: &Option<proto::Time>) -> Duration {
    let stated =
        |time: &Option<proto::Time>| time.as_ref()?.to_duration().filter(|it| !it.is_zero());
    stated(start).zip(stated(end)).map_or(Duration::ZERO, |(start, end)| end.saturating_sub(start))
}
