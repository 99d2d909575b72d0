//! Fetches blobs, and checks each against its digest.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::stream::{self, StreamExt, TryStreamExt};
use tonic::{Code, Status};

use crate::capabilities::{MESSAGE_LIMIT, PARALLEL_TRANSFERS};
use crate::connection::{Connection, with_timeout};
use crate::{Digest, Result, proto};

type Fetched = Vec<(Digest, Vec<u8>)>;

/// The contents of `digests`, in order, or `None` if the server has lost one.
pub(crate) async fn all(
    connection: &Connection,
    digests: &[Digest],
) -> Result<Option<Vec<Vec<u8>>>> {
    let empty = Digest::of(&[]);
    let wanted: BTreeSet<_> = digests.iter().copied().filter(|&it| it != empty).collect();
    let capabilities = connection.capabilities().await?;
    let (batches, large) = capabilities.batches(wanted, |digest| digest.size);
    let batches = stream::iter(batches).map(|batch| read_batch(connection, batch));
    let large = stream::iter(large)
        .map(|digest| read_large(connection, capabilities.blob_name(digest), digest));
    let fetched = tokio::try_join!(
        batches.buffer_unordered(PARALLEL_TRANSFERS).try_concat(),
        large.buffer_unordered(PARALLEL_TRANSFERS).try_collect::<Fetched>(),
    );
    let mut fetched: BTreeMap<_, _> = match fetched {
        Ok((small, large)) => small.into_iter().chain(large).chain([(empty, Vec::new())]).collect(),
        Err(status) if status.code() == Code::NotFound => return Ok(None),
        Err(status) => return Err(connection.error("fetching files", &status)),
    };
    // A digest may be listed twice. Its first place takes the contents, and later ones copy them.
    let mut first_places = BTreeMap::new();
    let mut contents: Vec<Vec<u8>> = Vec::new();
    for (place, digest) in digests.iter().enumerate() {
        let first = *first_places.entry(digest).or_insert(place);
        contents.push(fetched.remove(digest).unwrap_or_else(|| contents[first].clone()));
    }
    Ok(Some(contents))
}

async fn read_batch(connection: &Connection, digests: Vec<Digest>) -> Result<Fetched, Status> {
    let (mut wanted, mut fetched) = (BTreeSet::from_iter(digests), Fetched::new());
    let attempt = async || {
        let request = proto::BatchReadBlobsRequest {
            instance_name: connection.config.instance.clone(),
            digests: wanted.iter().map(|digest| digest.to_proto()).collect(),
            digest_function: proto::SHA256,
        };
        let size = wanted.iter().map(|digest| digest.size).sum();
        let reply: proto::BatchReadBlobsResponse =
            connection.call_once(proto::BATCH_READ_BLOBS, &request, size).await?;
        let mut failure = mismatch();
        for response in reply.responses {
            // Identify each blob by hashing it, not by the digest that the server states.
            let digest = Digest::of(&response.data);
            match proto::Status::check(response.status.as_ref()) {
                Ok(()) if wanted.remove(&digest) => fetched.push((digest, response.data)),
                Ok(()) => {}
                Err(status) => failure = status,
            }
        }
        if wanted.is_empty() { Ok(()) } else { Err(failure) }
    };
    connection.retry(attempt).await?;
    Ok(fetched)
}

async fn read_large(
    connection: &Connection,
    name: String,
    digest: Digest,
) -> Result<(Digest, Vec<u8>), Status> {
    let mut contents = Vec::new();
    if contents.try_reserve_exact(digest.size.try_into().unwrap_or(usize::MAX)).is_err() {
        return Err(Status::out_of_range(format!("{} bytes do not fit in memory", digest.size)));
    }
    let attempt = async || {
        let time = connection.transfer_timeout(digest.size);
        with_timeout(time, read_rest(connection, &name, digest, &mut contents)).await?;
        if Digest::of(&contents) != digest {
            contents.clear();
            return Err(mismatch());
        }
        Ok(())
    };
    connection.retry(attempt).await?;
    Ok((digest, contents))
}

/// Appends the rest of the blob to `contents`, which resumes a broken download. Fails if the server
/// sends too much.
async fn read_rest(
    connection: &Connection,
    name: &str,
    digest: Digest,
    contents: &mut Vec<u8>,
) -> Result<(), Status> {
    if contents.len() as u64 == digest.size {
        return Ok(());
    }
    let request = proto::ReadRequest {
        resource_name: connection.config.resource(name),
        read_offset: contents.len() as i64,
    };
    let idle_timeout = connection.transfer_timeout(digest.size.min(MESSAGE_LIMIT));
    let mut replies = with_timeout(idle_timeout, connection.open(proto::READ, &request)).await?;
    while let Some(proto::ReadResponse { data }) =
        with_timeout(idle_timeout, replies.next()).await?
    {
        if (contents.len() + data.len()) as u64 > digest.size {
            contents.clear();
            return Err(mismatch());
        }
        contents.extend_from_slice(&data);
    }
    Ok(())
}

fn mismatch() -> Status {
    Status::data_loss("a file does not match its digest")
}
