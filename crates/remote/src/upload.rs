//! Sends the blobs that the server lacks: small ones in batches, large ones as streams.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;

use futures_util::stream::{self, StreamExt, TryStreamExt};
use prost::Message;
use tokio::sync::watch;
use tonic::Status;

use crate::blob::Reader;
use crate::capabilities::{MESSAGE_LIMIT, PARALLEL_TRANSFERS};
use crate::connection::{Connection, timed_out};
use crate::{Blob, Digest, Error, Result, proto};

/// Well within any server's limit on a message.
const DIGESTS_PER_CALL: usize = 4096;
const CHUNK_SIZE: u64 = 256 << 10;

/// The blobs that the server lacks, without duplicates. Every server has the empty blob.
pub(crate) async fn find_missing(connection: &Connection, blobs: &[Blob]) -> Result<Vec<Blob>> {
    let filled = blobs.iter().filter(|blob| blob.digest().size > 0);
    let mut blobs: BTreeMap<_, _> = filled.map(|blob| (blob.digest(), blob)).collect();
    let digests: Vec<_> = blobs.keys().map(|digest| digest.to_proto()).collect();
    let mut missing = Vec::new();
    for digests in digests.chunks(DIGESTS_PER_CALL) {
        let instance_name = connection.config.instance.clone();
        let request = proto::FindMissingBlobsRequest {
            instance_name,
            blob_digests: digests.into(),
            digest_function: proto::SHA256,
        };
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
    let limit = capabilities.blob_limit;
    if let Some(size) = blobs.iter().map(|blob| blob.digest().size).find(|&size| size > limit) {
        let message = format!("a file has {size} bytes, and the server takes {limit} at most");
        return Err(Error::request(message));
    }
    let (batches, large) = capabilities.batches(blobs, |blob| blob.digest().size);
    let batches = stream::iter(&batches)
        .map(Ok)
        .try_for_each_concurrent(PARALLEL_TRANSFERS, |batch| send_batch(connection, batch));
    let large = stream::iter(large)
        .map(Ok)
        .try_for_each_concurrent(PARALLEL_TRANSFERS, |blob| send_large(connection, blob));
    tokio::try_join!(batches, large)?;
    Ok(())
}

async fn send_batch(connection: &Connection, blobs: &[&Blob]) -> Result<()> {
    let instance_name = connection.config.instance.clone();
    let mut request = proto::BatchUpdateBlobsRequest {
        instance_name,
        requests: Vec::new(),
        digest_function: proto::SHA256,
    };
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
    let name = connection.capabilities().await?.blob_name(blob.digest());
    let attempt = async || match blob.open() {
        Ok(reader) => write(connection, &name, blob.digest(), reader).await,
        Err(error) => Ok(Err(error)),
    };
    connection.retry(attempt).await.map_err(|status| connection.error("sending a file", &status))?
}

/// Uploads one blob through ByteStream. The inner error is a failure to read the file, and the
/// outer one a failure of the call.
async fn write(
    connection: &Connection,
    name: &str,
    digest: Digest,
    mut reader: Reader,
) -> Result<Result<()>, Status> {
    let mut name = connection.config.resource(&format!("uploads/{}/{name}", uuid()));
    let (report, mut progress) = watch::channel(Ok(()));
    let chunks = std::iter::from_fn(move || {
        if reader.is_finished() {
            return None;
        }
        let write_offset = reader.offset() as i64;
        let chunk = reader.read(CHUNK_SIZE);
        let _ = report.send(chunk.clone().map(drop));
        let request = proto::WriteRequest {
            resource_name: std::mem::take(&mut name),
            write_offset,
            finish_write: reader.is_finished(),
            data: chunk.ok()?,
        };
        Some(request.encode_to_vec())
    });
    let mut call = pin!(async {
        let replies = connection.open_stream(proto::WRITE, stream::iter(chunks).boxed()).await?;
        replies.only::<proto::WriteResponse>().await
    });
    // Progress is seen only when a chunk enters the socket buffers. Those may hold a few MiB, so
    // allow enough time to drain them.
    let idle_timeout = connection.transfer_timeout(digest.size.min(MESSAGE_LIMIT));
    loop {
        let reply = tokio::select! {
            reply = &mut call => Some(reply),
            Ok(()) = progress.changed() => None,
            () = tokio::time::sleep(idle_timeout) => return Err(timed_out(idle_timeout)),
        };
        if let Err(error) = &*progress.borrow() {
            return Ok(Err(error.clone()));
        }
        // If another client uploads the blob meanwhile, the server answers early with the full
        // size.
        match reply.transpose()? {
            Some(reply) if reply.committed_size == digest.size as i64 => return Ok(Ok(())),
            Some(_) => return Err(Status::data_loss("the server kept only part of it")),
            None => {}
        }
    }
}

/// A random (version 4) UUID.
fn uuid() -> String {
    const VERSION_AND_VARIANT_MASK: u128 = (0xf << 76) | (3 << 62);
    const VERSION_AND_VARIANT: u128 = (4 << 76) | (2 << 62);
    let bits = (fastrand::u128(..) & !VERSION_AND_VARIANT_MASK) | VERSION_AND_VARIANT;
    let digits = format!("{bits:032x}");
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &digits[range]).join("-")
}
