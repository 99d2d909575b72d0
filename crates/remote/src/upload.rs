//! Sends the blobs that the server lacks: small ones in batches, large ones as streams.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;

use futures_util::stream::{self, StreamExt, TryStreamExt};
use prost::Message;
use tokio::sync::watch;
use tonic::Status;

use crate::blob::Reader;
use crate::capabilities::{MESSAGE_LIMIT, PARALLEL_TRANSFERS};
use crate::connection::{Connection, silence};
use crate::{Blob, Digest, Error, Result, proto};

/// Well within any server's limit on a message.
const DIGESTS_PER_CALL: usize = 4096;
const PIECE_SIZE: u64 = 256 << 10;

/// Each of them once. Every server has the empty blob.
pub(crate) async fn find_missing(connection: &Connection, blobs: &[Blob]) -> Result<Vec<Blob>> {
    let filled = blobs.iter().filter(|blob| blob.digest().size > 0);
    let mut blobs: BTreeMap<_, _> = filled.map(|blob| (blob.digest(), blob)).collect();
    let digests: Vec<_> = blobs.keys().map(|digest| digest.to_proto()).collect();
    let mut missing = Vec::new();
    for digests in digests.chunks(DIGESTS_PER_CALL) {
        let instance_name = connection.settings.instance.clone();
        let request = proto::DigestsRequest { instance_name, digests: digests.into() };
        let reply: proto::FindMissingBlobsResponse =
            (connection.call(proto::FIND_MISSING_BLOBS, &request).await)
                .map_err(|status| connection.error("asking what to send", &status))?;
        for digest in &reply.missing_blob_digests {
            missing.extend(blobs.remove(&Digest::from_proto(Some(digest))?).cloned());
        }
    }
    Ok(missing)
}

pub(crate) async fn send(connection: &Connection, blobs: &[Blob]) -> Result<()> {
    let capabilities = connection.capabilities().await?;
    let (size, limit) = (|blob: &&Blob| blob.digest().size, capabilities.blob_limit);
    if let Some(size) = blobs.iter().map(|blob| size(&blob)).find(|&size| size > limit) {
        let message = format!("a file has {size} bytes, and the server takes {limit} at most");
        return Err(Error::request(message));
    }
    let (batches, large) = capabilities.batches(blobs, size);
    let batches = stream::iter(&batches)
        .map(Ok)
        .try_for_each_concurrent(PARALLEL_TRANSFERS, |batch| send_batch(connection, batch));
    let large = stream::iter(large)
        .map(Ok)
        .try_for_each_concurrent(PARALLEL_TRANSFERS, |blob| send_large(connection, blob));
    tokio::try_join!(batches, large).map(drop)
}

async fn send_batch(connection: &Connection, blobs: &[&Blob]) -> Result<()> {
    let instance_name = connection.settings.instance.clone();
    let mut request = proto::BatchUpdateBlobsRequest { instance_name, requests: Vec::new() };
    for blob in blobs {
        let (digest, data) = (Some(blob.digest().to_proto()), blob.open()?.read(u64::MAX)?);
        request.requests.push(proto::BlobToStore { digest, data });
    }
    // Each blob succeeds or fails on its own, and only those that failed go again.
    let attempt = async || {
        let reply: proto::BatchUpdateBlobsResponse =
            connection.call_once(proto::BATCH_UPDATE_BLOBS, &request, 0).await?;
        let mut failure = Status::data_loss("a reply leaves out a blob");
        let mut stored = BTreeSet::new();
        for response in reply.responses {
            match proto::Status::check(response.status.as_ref()) {
                Ok(()) => stored.extend(response.digest.map(|digest| digest.hash)),
                Err(status) => failure = status,
            }
        }
        request.requests.retain(|it| it.digest.iter().all(|it| !stored.contains(&it.hash)));
        if request.requests.is_empty() { Ok(()) } else { Err(failure) }
    };
    connection.retry(attempt).await.map_err(|status| connection.error("sending files", &status))
}

async fn send_large(connection: &Connection, blob: &Blob) -> Result<()> {
    let attempt = async || match blob.open() {
        Ok(reader) => write(connection, blob.digest(), reader).await,
        Err(error) => Ok(Err(error)),
    };
    connection.retry(attempt).await.map_err(|status| connection.error("sending a file", &status))?
}

/// The inner error is the file's, and the outer one the server's.
async fn write(
    connection: &Connection,
    digest: Digest,
    mut reader: Reader,
) -> Result<Result<()>, Status> {
    let mut name = connection.settings.resource(&format!("uploads/{}/blobs/{digest}", uuid()));
    let (report, mut progress) = watch::channel(Ok(()));
    let pieces = std::iter::from_fn(move || {
        if reader.is_finished() {
            return None;
        }
        let write_offset = reader.offset() as i64;
        let piece = reader.read(PIECE_SIZE);
        let _ = report.send(piece.clone().map(drop));
        let request = proto::WriteRequest {
            resource_name: std::mem::take(&mut name),
            write_offset,
            finish_write: reader.is_finished(),
            data: piece.ok()?,
        };
        Some(request.encode_to_vec())
    });
    let mut call = pin!(async {
        let replies = connection.open_stream(proto::WRITE, stream::iter(pieces).boxed()).await?;
        replies.only::<proto::WriteResponse>().await
    });
    // We see a piece enter the network's buffers, which may hold a few MiB, but not leave them.
    let patience = connection.time_for(digest.size.min(MESSAGE_LIMIT));
    loop {
        let reply = tokio::select! {
            reply = &mut call => Some(reply),
            Ok(()) = progress.changed() => None,
            () = tokio::time::sleep(patience) => return Err(silence(patience)),
        };
        if let Err(error) = &*progress.borrow() {
            return Ok(Err(error.clone()));
        }
        // A server that got the blob from someone else meanwhile answers early, with the full size.
        match reply.transpose()? {
            Some(reply) if reply.committed_size == digest.size as i64 => return Ok(Ok(())),
            Some(_) => return Err(Status::data_loss("the server kept only part of it")),
            None => {}
        }
    }
}

/// Of version 4.
fn uuid() -> String {
    let digits =
        format!("{:032x}", fastrand::u128(..) & !(0xf << 76 | 3 << 62) | 4 << 76 | 2 << 62);
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &digits[range]).join("-")
}
