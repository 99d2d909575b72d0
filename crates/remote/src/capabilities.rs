//! The server's answer to `GetCapabilities`, checked against what this client needs.

use crate::{Digest, Error, Result, proto};

/// gRPC's usual limit of 4 MiB for a message, less room for a batch request's other fields.
pub(crate) const MESSAGE_LIMIT: u64 = (4 << 20) - (64 << 10);
/// For a server that states no limit. Buildbarn states none, and is usually set to enforce 2 MiB.
const UNSTATED_BATCH_LIMIT: u64 = 1 << 20;
/// How many batch calls, and how many ByteStream calls, run at once for one upload or download.
pub(crate) const PARALLEL_TRANSFERS: usize = 4;

#[derive(Clone, Debug)]
pub struct Capabilities {
    pub can_execute: bool,
    /// Whether clients may write to the action cache.
    pub can_store: bool,
    /// The newest version of the API that it speaks, such as `2.3`.
    pub api_version: String,
    pub(crate) batch_limit: u64,
    pub(crate) blob_limit: u64,
    assumes_blake3: bool,
}

impl Capabilities {
    pub(crate) fn from_proto(server: proto::ServerCapabilities) -> Result<Self> {
        let newest = server.high_api_version.unwrap_or_default();
        let lower_bounds = [server.deprecated_api_version, server.low_api_version];
        let majors = lower_bounds.into_iter().flatten().map(|version| version.major);
        let oldest = majors.filter(|&major| major != 0).min();
        let api_version = format!("{}.{}", newest.major, newest.minor);
        if newest.major == 1 || oldest.is_some_and(|major| major > 2) {
            return Err(Error::server(format!(
                "it speaks version {api_version} of the API, not 2"
            )));
        }
        let cache = server.cache_capabilities.ok_or_else(|| Error::server("it has no cache"))?;
        if !cache.digest_functions.contains(&proto::SHA256) {
            return Err(Error::server("it does not take SHA-256 digests"));
        }
        let execution = server.execution_capabilities.unwrap_or_default();
        let executes_sha256 = execution.digest_function == proto::SHA256
            || execution.digest_functions.contains(&proto::SHA256);
        let limit = |stated: i64| stated.try_into().ok().filter(|&it: &u64| it != 0);
        Ok(Self {
            can_execute: execution.exec_enabled && executes_sha256,
            can_store: cache.action_cache_update_capabilities.is_some_and(|it| it.update_enabled),
            api_version,
            batch_limit: limit(cache.max_batch_total_size_bytes)
                .map_or(UNSTATED_BATCH_LIMIT, |it| it.min(MESSAGE_LIMIT)),
            blob_limit: limit(cache.max_cas_blob_size_bytes).unwrap_or(u64::MAX),
            assumes_blake3: execution.digest_function == proto::BLAKE3,
        })
    }

    /// The end of a blob's name in the ByteStream API. The specification says to leave `sha256`
    /// out, but NativeLink then assumes its own default.
    pub(crate) fn blob_name(&self, digest: Digest) -> String {
        format!("blobs/{}{digest}", if self.assumes_blake3 { "sha256/" } else { "" })
    }

    /// Splits `items` into batches. Also returns the items that are too large for any batch.
    pub(crate) fn batches<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        size: impl Fn(&T) -> u64,
    ) -> (Vec<Vec<T>>, Vec<T>) {
        /// An upper bound on the size of an item's digest, status and framing.
        const OVERHEAD: u64 = 128;
        let (mut batches, mut large, mut room) = (Vec::<Vec<T>>::new(), Vec::new(), 0);
        for item in items {
            let size = size(&item).saturating_add(OVERHEAD);
            if size > self.batch_limit {
                large.push(item);
            } else if let Some(batch) = batches.last_mut()
                && size <= room
            {
                batch.push(item);
                room -= size;
            } else {
                batches.push(vec![item]);
                room = self.batch_limit - size;
            }
        }
        (batches, large)
    }
}
