//! Remote caching: results of local runs, stored in the action cache under the caller's own key.

use std::collections::BTreeMap;

use crate::connection::Connection;
use crate::{Blob, Digest, Error, Result, execute, proto, tree, upload};

/// The files of a stored result: each name, with the digest to pass to `Client::download`.
pub type Record = BTreeMap<String, Digest>;

pub(crate) async fn get(connection: &Connection, key: &[u8]) -> Result<Option<Record>> {
    let [action, _] = key_action(key);
    let lookup = execute::get_action_result(connection, action.digest());
    let (_, result) = connection.with_capabilities(lookup).await?;
    let entry = |file: proto::OutputFile| {
        tree::check_path(&file.path)
            .map_err(|_| Error::server("a record holds a malformed name"))?;
        Ok((file.path, Digest::from_proto(file.digest.as_ref())?))
    };
    result.map(|it| it.output_files.into_iter().map(entry).collect()).transpose()
}

pub(crate) async fn put(
    connection: &Connection,
    key: &[u8],
    blobs: &BTreeMap<String, Blob>,
) -> Result<()> {
    blobs.keys().try_for_each(|name| tree::check_path(name))?;
    let key_action = key_action(key);
    let all: Vec<_> = blobs.values().chain(&key_action).cloned().collect();
    let (capabilities, missing) =
        connection.with_capabilities(upload::find_missing(connection, &all)).await?;
    if !capabilities.can_store {
        return Err(Error::request("the server does not let us write to its cache"));
    }
    upload::send(connection, &missing).await?;
    let file = |(name, blob): (&String, &Blob)| proto::OutputFile {
        path: name.clone(),
        digest: Some(blob.digest().to_proto()),
        ..Default::default()
    };
    let output_files = blobs.iter().map(file).collect();
    // Some servers treat an `ActionResult` with no field set as corrupt.
    let execution_metadata =
        Some(proto::ExecutedActionMetadata { worker: "offcc".into(), ..Default::default() });
    let request = proto::UpdateActionResultRequest {
        instance_name: connection.config.instance.clone(),
        action_digest: Some(key_action[0].digest().to_proto()),
        action_result: Some(proto::ActionResult {
            output_files,
            execution_metadata,
            ..Default::default()
        }),
        digest_function: proto::SHA256,
    };
    match connection.call::<proto::ActionResult>(proto::UPDATE_ACTION_RESULT, &request).await {
        Ok(_) => Ok(()),
        // Not a server error: a client without write access can still read the cache.
        Err(status) if status.code() == tonic::Code::PermissionDenied => {
            Err(Error::request(connection.describe("storing a result", &status)))
        }
        Err(status) => Err(connection.error("storing a result", &status)),
    }
}

/// A dummy action for `key`, and its command. It never runs, but the action cache is keyed by
/// action digests, and some servers read the action when a result is stored.
fn key_action(key: &[u8]) -> [Blob; 2] {
    let arguments = vec!["offcc-record".into(), Digest::of(key).to_string()];
    let command = Blob::message(&proto::Command { arguments, ..Default::default() });
    let action = Blob::message(&proto::Action {
        command_digest: Some(command.digest().to_proto()),
        input_root_digest: Some(Digest::of(&[]).to_proto()),
        ..Default::default()
    });
    [action, command]
}
