//! gRPC calls to one server, with our headers and deadlines.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};
use prost::Message;
use prost::bytes::{Buf, BufMut, Bytes};
use tokio::sync::OnceCell;
use tonic::client::Grpc;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::metadata::{MetadataMap, MetadataValue};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Request, Status, Streaming};

use crate::retry::Backoff;
use crate::settings::Tls;
use crate::{Capabilities, Error, ErrorKind, Result, Settings, Traffic, proto};

/// We ask for no reply above 4 MiB, but a server picks the size of a stream's pieces.
const REPLY_LIMIT: usize = 64 << 20;

pub(crate) struct Connection {
    pub(crate) settings: Settings,
    grpc: Grpc<Channel>,
    headers: MetadataMap,
    meter: Meter,
    capabilities: OnceCell<Capabilities>,
}

impl Connection {
    /// The first call connects, as does the first after the connection broke.
    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        let mut endpoint = Endpoint::from(settings.uri.clone());
        if let Some(tls) = &settings.tls {
            let host = settings.uri.host().unwrap_or_default().trim_matches(['[', ']']);
            endpoint = (endpoint.tls_config(tls_config(tls)?.domain_name(host))).map_err(|it| {
                Error::server(format!("unable to use the certificates: {}", root_cause(&it)))
            })?;
        }
        let mut headers = MetadataMap::new();
        for (name, value) in &settings.headers.0 {
            headers.append(name.clone(), value.clone());
        }
        let tool_details = Some(proto::ToolDetails {
            tool_name: "offcc".into(),
            tool_version: env!("CARGO_PKG_VERSION").into(),
        });
        let about_us = proto::RequestMetadata { tool_details }.encode_to_vec();
        headers.insert_bin(proto::REQUEST_METADATA, MetadataValue::from_bytes(&about_us));
        Ok(Self {
            settings: settings.clone(),
            grpc: Grpc::new(endpoint.connect_lazy()).max_decoding_message_size(REPLY_LIMIT),
            headers,
            meter: Meter::default(),
            capabilities: OnceCell::new(),
        })
    }

    pub(crate) async fn capabilities(&self) -> Result<&Capabilities> {
        let ask = async || match self.ask_capabilities().await {
            Ok(capabilities) => Capabilities::from_proto(capabilities),
            Err(status) => Err(Error::server(self.describe("connecting", &status))),
        };
        self.capabilities.get_or_try_init(ask).await
    }

    /// Does `work` in the same round trip as the check of the server, whose error says more.
    pub(crate) async fn with_capabilities<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<(&Capabilities, T)> {
        let (capabilities, done) = tokio::try_join!(self.capabilities(), async { Ok(work.await) })?;
        Ok((capabilities, done?))
    }

    /// Also the cheapest way to learn that the server is still there.
    pub(crate) async fn ask_capabilities(&self) -> Result<proto::ServerCapabilities, Status> {
        let instance_name = self.settings.instance.clone();
        self.call(proto::GET_CAPABILITIES, &proto::GetCapabilitiesRequest { instance_name }).await
    }

    /// A call with a small reply, made again after a failure that may pass.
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
        let mut backoff = Backoff::new(self.settings.timeout);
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
        let time = self.time_for(reply_size + request.encoded_len() as u64);
        within(time, async { self.open(method, request).await?.only().await }).await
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
        Ok(Replies(grpc.streaming(request, path, self.meter.clone()).await?.into_inner()))
    }

    /// How long a transfer may take: the time-out, and as much again for each MiB.
    pub(crate) fn time_for(&self, bytes: u64) -> Duration {
        self.settings.timeout.mul_f64(1.0 + bytes.min(1 << 40) as f64 / f64::from(1 << 20))
    }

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

    /// A server's text as one short line, without our secrets.
    pub(crate) fn printable(&self, text: &str) -> String {
        let text = self.settings.headers.hide_in(text);
        text.chars().map(|it| if it.is_control() { ' ' } else { it }).take(400).collect()
    }

    pub(crate) fn traffic(&self) -> Traffic {
        Traffic { sent: self.meter.sent.load(Relaxed), received: self.meter.received.load(Relaxed) }
    }
}

pub(crate) async fn within<T>(
    time: Duration,
    work: impl Future<Output = Result<T, Status>>,
) -> Result<T, Status> {
    tokio::time::timeout(time, work).await.unwrap_or_else(|_| Err(silence(time)))
}

pub(crate) fn silence(time: Duration) -> Status {
    Status::deadline_exceeded(format!("no answer in {:.1} s", time.as_secs_f64()))
}

pub(crate) struct Replies(Streaming<Bytes>);

impl Replies {
    pub(crate) async fn next<T: Message + Default>(&mut self) -> Result<Option<T>, Status> {
        let reply = self.0.message().await?.map(T::decode).transpose();
        reply.map_err(|_| Status::data_loss("a reply is malformed"))
    }

    pub(crate) async fn only<T: Message + Default>(mut self) -> Result<T, Status> {
        match (self.next().await?, self.0.message().await?) {
            (Some(reply), None) => Ok(reply),
            _ => Err(Status::data_loss("a call did not get exactly one reply")),
        }
    }
}

fn tls_config(tls: &Tls) -> Result<ClientTlsConfig> {
    let read = |path: &Path| {
        fs::read(path)
            .map_err(|error| Error::server(format!("unable to read '{}': {error}", path.display())))
    };
    let config = match &tls.authority {
        Some(path) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(path)?)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    let Some((certificate, key)) = &tls.identity else { return Ok(config) };
    Ok(config.identity(Identity::from_pem(read(certificate)?, read(key)?)))
}

/// The layers above it say only such things as "transport error".
fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Passes messages on as bytes, and counts them. With one codec, tonic's generic code is compiled
/// once and not for each call.
#[derive(Clone, Default)]
struct Meter {
    sent: Arc<AtomicU64>,
    received: Arc<AtomicU64>,
}

impl Codec for Meter {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        self.clone()
    }

    fn decoder(&mut self) -> Self {
        self.clone()
    }
}

impl Encoder for Meter {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        self.sent.fetch_add(message.len() as u64, Relaxed);
        buffer.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Meter {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        self.received.fetch_add(buffer.remaining() as u64, Relaxed);
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }
}
