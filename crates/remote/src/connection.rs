//! gRPC calls to one server, with our headers and deadlines.

use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};
use prost::Message;
use prost::bytes::Bytes;
use tokio::sync::OnceCell;
use tonic::client::Grpc;
use tonic::metadata::{MetadataMap, MetadataValue};
use tonic::{Code, Request, Status, Streaming};

use crate::codec::CountingCodec;
use crate::retry::Backoff;
use crate::transport::{self, Transport, root_cause};
use crate::{Capabilities, Error, ErrorKind, RemoteConfig, Result, Traffic, proto};

/// Batch replies stay below 4 MiB, but the server chooses the chunk size of a ByteStream read.
const REPLY_LIMIT: usize = 64 << 20;

pub(crate) struct Connection {
    pub(crate) config: RemoteConfig,
    grpc: Grpc<Transport>,
    headers: MetadataMap,
    codec: CountingCodec,
    capabilities: OnceCell<Capabilities>,
}

impl Connection {
    pub(crate) fn new(config: &RemoteConfig) -> Result<Self> {
        let mut headers = MetadataMap::new();
        for (name, value) in &config.headers.0 {
            headers.append(name.clone(), value.clone());
        }
        let tool_details = Some(proto::ToolDetails {
            tool_name: "offcc".into(),
            tool_version: env!("CARGO_PKG_VERSION").into(),
        });
        let metadata = proto::RequestMetadata { tool_details }.encode_to_vec();
        headers.insert_bin(proto::REQUEST_METADATA, MetadataValue::from_bytes(&metadata));
        Ok(Self {
            config: config.clone(),
            grpc: Grpc::new(transport::new(config)?).max_decoding_message_size(REPLY_LIMIT),
            headers,
            codec: CountingCodec::default(),
            capabilities: OnceCell::new(),
        })
    }

    pub(crate) async fn capabilities(&self) -> Result<&Capabilities> {
        let fetch = async || match self.get_capabilities().await {
            Ok(capabilities) => Capabilities::from_proto(capabilities),
            Err(status) => Err(Error::server(self.describe("connecting", &status))),
        };
        self.capabilities.get_or_try_init(fetch).await
    }

    /// Runs `work` at the same time as `GetCapabilities`, to save a round trip. If both fail,
    /// returns the error of `GetCapabilities`, which is the more informative.
    pub(crate) async fn with_capabilities<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<(&Capabilities, T)> {
        let (capabilities, done) = tokio::try_join!(self.capabilities(), async { Ok(work.await) })?;
        Ok((capabilities, done?))
    }

    /// Calls `GetCapabilities`, which also serves to check that the server is still up.
    pub(crate) async fn get_capabilities(&self) -> Result<proto::ServerCapabilities, Status> {
        let instance_name = self.config.instance.clone();
        self.call(proto::GET_CAPABILITIES, &proto::GetCapabilitiesRequest { instance_name }).await
    }

    /// Makes a unary call with a small reply, and retries after a transient failure.
    pub(crate) async fn call<T: Message + Default>(
        &self,
        method: &'static str,
        request: &impl Message,
    ) -> Result<T, Status> {
        self.retry(async || self.call_once(method, request, 0).await).await
    }

    pub(crate) async fn retry<T>(
        &self,
        mut attempt: impl AsyncFnMut() -> Result<T, Status>,
    ) -> Result<T, Status> {
        let mut backoff = Backoff::new(self.config.timeout);
        loop {
            match attempt().await {
                Err(status) => backoff.pause_after(status).await?,
                done => return done,
            }
        }
    }

    pub(crate) async fn call_once<T: Message + Default>(
        &self,
        method: &'static str,
        request: &impl Message,
        reply_size: u64,
    ) -> Result<T, Status> {
        let time = self.transfer_timeout(reply_size + request.encoded_len() as u64);
        with_timeout(time, async { self.open(method, request).await?.only().await }).await
    }

    /// Starts a call, with no deadline.
    pub(crate) async fn open(
        &self,
        method: &'static str,
        request: &impl Message,
    ) -> Result<Replies, Status> {
        self.open_stream(method, stream::iter([request.encode_to_vec()]).boxed()).await
    }

    pub(crate) async fn open_stream(
        &self,
        method: &'static str,
        requests: BoxStream<'static, Vec<u8>>,
    ) -> Result<Replies, Status> {
        let mut grpc = self.grpc.clone();
        grpc.ready().await.map_err(|error| Status::unavailable(root_cause(&error)))?;
        let request = Request::from_parts(self.headers.clone(), Default::default(), requests);
        let path = method.try_into().expect("a valid path");
        Ok(Replies(grpc.streaming(request, path, self.codec.clone()).await?.into_inner()))
    }

    /// How long a transfer may take: `OFFCC_REMOTE_TIMEOUT`, and as much again for each MiB.
    pub(crate) fn transfer_timeout(&self, bytes: u64) -> Duration {
        self.config.timeout.mul_f64(1.0 + bytes.min(1 << 40) as f64 / f64::from(1 << 20))
    }

    /// The error for a failed call. `doing` starts the message, as in "sending files".
    pub(crate) fn error(&self, doing: &str, status: &Status) -> Error {
        let kind = match status.code() {
            Code::InvalidArgument | Code::FailedPrecondition | Code::NotFound => ErrorKind::Request,
            _ => ErrorKind::Server,
        };
        Error::new(kind, self.describe(doing, status))
    }

    pub(crate) fn describe(&self, doing: &str, status: &Status) -> String {
        let cause = match std::error::Error::source(status) {
            Some(source) => root_cause(source),
            None => format!("{} ({:?})", status.message(), status.code()),
        };
        format!("{doing}: {}", self.printable(cause.trim_start()))
    }

    /// Text from the server as one short line, with the values of our headers redacted.
    pub(crate) fn printable(&self, text: &str) -> String {
        let text = self.config.headers.redact(text);
        text.chars().map(|it| if it.is_control() { ' ' } else { it }).take(400).collect()
    }

    pub(crate) fn traffic(&self) -> Traffic {
        self.codec.traffic()
    }
}

pub(crate) async fn with_timeout<T>(
    time: Duration,
    work: impl Future<Output = Result<T, Status>>,
) -> Result<T, Status> {
    tokio::time::timeout(time, work).await.unwrap_or_else(|_| Err(timed_out(time)))
}

pub(crate) fn timed_out(time: Duration) -> Status {
    Status::deadline_exceeded(format!("no answer in {:.1} s", time.as_secs_f64()))
}

pub(crate) struct Replies(Streaming<Bytes>);

impl Replies {
    pub(crate) async fn next<T: Message + Default>(&mut self) -> Result<Option<T>, Status> {
        let reply = self.0.message().await?.map(T::decode).transpose();
        reply.map_err(|_| Status::data_loss("a reply is malformed"))
    }

    /// The one reply of a unary or client-streaming call.
    pub(crate) async fn only<T: Message + Default>(mut self) -> Result<T, Status> {
        match (self.next().await?, self.0.message().await?) {
            (Some(reply), None) => Ok(reply),
            _ => Err(Status::data_loss("a call did not get exactly one reply")),
        }
    }
}
