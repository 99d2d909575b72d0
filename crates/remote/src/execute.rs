//! From an action to its outcome: look in the cache, send the inputs, run, fetch the outputs.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tonic::{Code, Status};

use crate::connection::Connection;
use crate::operation::Operation;
use crate::retry::Backoff;
use crate::{Action, Blob, Digest, Error, ErrorKind, Outcome, RemoteConfig, Result};
use crate::{outcome, proto, tree, upload};

/// How many times an action may be started. It is few, since each attempt may occupy a worker for
/// the action's whole run time.
const ATTEMPTS: usize = 3;

/// Cancels the operation if `interrupt` completes or `OFFCC_REMOTE_RUN_TIMEOUT` passes first.
pub(crate) async fn run(
    connection: &Connection,
    action: &Action,
    has_started: &Cell<bool>,
    interrupt: impl Future<Output = ()>,
) -> Result<Outcome> {
    let limit = connection.config.run_timeout;
    let mut operation = Operation::new(connection, has_started);
    let outcome = tokio::select! {
        biased;
        () = interrupt => Err(Error::new(ErrorKind::Interrupted, "interrupted")),
        outcome = cached_or_execute(connection, action, &mut operation) => outcome,
        () = tokio::time::sleep(limit) => {
            Err(Error::request(format!("a job did not end in {} s", limit.as_secs_f64())))
        }
    };
    operation.cancel().await;
    outcome
}

pub(crate) async fn get_action_result(
    connection: &Connection,
    action: Digest,
) -> Result<Option<proto::ActionResult>> {
    let request = proto::GetActionResultRequest {
        instance_name: connection.config.instance.clone(),
        action_digest: Some(action.to_proto()),
        digest_function: proto::SHA256,
    };
    match connection.call(proto::GET_ACTION_RESULT, &request).await {
        Ok(result) => Ok(Some(result)),
        Err(status) if status.code() == Code::NotFound => Ok(None),
        Err(status) => Err(connection.error("looking in the cache", &status)),
    }
}

async fn cached_or_execute(
    connection: &Connection,
    action: &Action,
    operation: &mut Operation<'_>,
) -> Result<Outcome> {
    let (digest, blobs) = encode(action, &connection.config)?;
    let lookup = async {
        if action.is_uncached { Ok(None) } else { get_action_result(connection, digest).await }
    };
    let both = async { tokio::try_join!(lookup, upload::find_missing(connection, &blobs)) };
    let (capabilities, (cached, missing)) = connection.with_capabilities(both).await?;
    let request = proto::ExecuteRequest {
        instance_name: connection.config.instance.clone(),
        skip_cache_lookup: action.is_uncached || cached.is_some(),
        action_digest: Some(digest.to_proto()),
        digest_function: proto::SHA256,
    };
    if let Some(result) = cached.filter(|result| result.exit_code == 0)
        && let Some(outcome) = outcome::fetch(connection, action, result).await?
    {
        return Ok(Outcome { was_cached: true, ..outcome });
    }
    if !capabilities.can_execute {
        return Err(Error::request("the server does not run jobs"));
    }
    execute_with_retries(connection, action, operation, request, &blobs, missing).await
}

/// Uploads `missing` and calls `Execute`. Tries again if the server loses an input or the result.
async fn execute_with_retries(
    connection: &Connection,
    action: &Action,
    operation: &mut Operation<'_>,
    mut request: proto::ExecuteRequest,
    blobs: &[Blob],
    mut missing: Vec<Blob>,
) -> Result<Outcome> {
    let mut backoff = Backoff::new(connection.config.timeout);
    let mut attempts = 0;
    let mut wait_time = Duration::ZERO;
    loop {
        upload::send(connection, &missing).await?;
        let start = Instant::now();
        let execution = operation.run(&request).await?;
        wait_time += start.elapsed();
        let failure = match execution {
            Ok(proto::ExecuteResponse { result, cached_result: was_cached, .. }) => {
                let result = result.unwrap_or_default();
                if (!was_cached || result.exit_code == 0)
                    && let Some(outcome) = outcome::fetch(connection, action, result).await?
                {
                    return Ok(Outcome { was_cached, wait_time, ..outcome });
                }
                // The server's cache entry is a failed run, or its outputs have been evicted.
                request.skip_cache_lookup = true;
                Status::unavailable("its result is gone")
            }
            Err(failure) => failure,
        };
        let give_up = |status| Error::request(connection.describe("running a job", &status));
        attempts += 1;
        if attempts == ATTEMPTS || failure.code() == Code::Cancelled {
            return Err(give_up(failure));
        }
        missing = evicted(connection, blobs, &failure).await?;
        if missing.is_empty() {
            // With no input missing, this is how Buildbarn and BuildGrid say that no worker fits.
            if failure.code() == Code::FailedPrecondition {
                return Err(Error::server(connection.describe("running a job", &failure)));
            }
            backoff.pause_after(failure).await.map_err(give_up)?;
        }
    }
}

/// The blobs to upload again after `failure`. Two sources are combined: not every server lists the
/// missing blobs in its `PreconditionFailure`, and a server that caches its answers to
/// `FindMissingBlobs` may still report an evicted blob as present.
async fn evicted(connection: &Connection, blobs: &[Blob], failure: &Status) -> Result<Vec<Blob>> {
    let mut missing = upload::find_missing(connection, blobs).await?;
    let detail: proto::PreconditionFailure =
        proto::Status::detail(failure, "PreconditionFailure").unwrap_or_default();
    for violation in detail.violations.iter().filter(|violation| violation.kind == "MISSING") {
        let digest = violation.subject.strip_prefix("blobs/").and_then(|it| it.parse().ok());
        let has_digest = |blob: &Blob| Some(blob.digest()) == digest;
        if !missing.iter().any(has_digest)
            && let Some(blob) = blobs.iter().find(|blob| has_digest(blob))
        {
            missing.push(blob.clone());
        }
    }
    Ok(missing)
}

/// The action's digest, and every blob that a server needs to run it.
fn encode(action: &Action, config: &RemoteConfig) -> Result<(Digest, Vec<Blob>)> {
    let output_paths = Vec::from_iter(action.outputs.union(&action.output_folders).cloned());
    output_paths.iter().try_for_each(|path| tree::check_path(path))?;
    let mut blobs = Vec::new();
    let root = tree::build(action, &mut blobs)?;
    let property = |(name, value): (&String, &String)| proto::Property {
        name: name.into(),
        value: value.into(),
    };
    let properties: Vec<_> = config.platform.iter().map(|it| property((&it.0, &it.1))).collect();
    let platform = (!properties.is_empty()).then_some(proto::Platform { properties });
    // Servers older than API 2.1 read `output_files` and not `output_paths`. Those older than 2.2
    // read the platform from the command and not from the action.
    let command = Blob::message(&proto::Command {
        arguments: action.arguments.clone(),
        environment_variables: action.environment.iter().map(property).collect(),
        output_files: action.outputs.iter().cloned().collect(),
        platform: platform.clone(),
        working_directory: action.working_dir.clone(),
        output_directories: action.output_folders.iter().cloned().collect(),
        output_paths,
    });
    // `timeout` is left unset: a server refuses one above its own limit, and it would be part of
    // the action's digest, so clients with different limits would not share results.
    let encoded = Blob::message(&proto::Action {
        command_digest: Some(command.digest().to_proto()),
        input_root_digest: Some(root.to_proto()),
        do_not_cache: action.is_uncached,
        platform,
    });
    let digest = encoded.digest();
    blobs.extend([command, encoded]);
    Ok((digest, blobs))
}
