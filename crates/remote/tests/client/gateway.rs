//! Stands in front of a real server, records each call, and answers some of them by a script.
//!
//! It builds messages from the specification's field numbers, not from the client's types.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Context, Result};
use h2::RecvStream;
use h2::server::SendResponse;
use http::{HeaderMap, Request, Response};
use offcc_testkit::Server;
use prost::bytes::Bytes;
use prost::encoding::encode_varint;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio_rustls::TlsAcceptor;
use tonic::Status;

#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) method: String,
    /// How many calls of this method came before.
    pub(crate) index: usize,
    pub(crate) headers: HeaderMap,
    /// The first, if there are several.
    pub(crate) message: Vec<u8>,
}

impl Call {
    pub(crate) fn holds(&self, bytes: impl AsRef<[u8]>) -> bool {
        self.message.windows(bytes.as_ref().len()).any(|window| window == bytes.as_ref())
    }
}

pub(crate) enum Reply {
    Real,
    Messages(Vec<Vec<u8>>),
    /// Messages, and then a transient failure.
    Broken(Vec<Vec<u8>>),
    /// Messages, and then silence.
    Unending(Vec<Vec<u8>>),
    Fail(Status),
    /// A failure whose details are not Base64, in the headers or else in the trailers.
    Garbled {
        in_headers: bool,
    },
}

/// It stops on drop.
pub(crate) struct Gateway {
    pub(crate) port: u16,
    state: Arc<State>,
    _stop: oneshot::Sender<()>,
}

struct State {
    server_port: u16,
    script: Box<dyn Fn(&Call) -> Reply + Send + Sync>,
    calls: Mutex<Vec<Call>>,
}

impl Gateway {
    pub(crate) fn start(
        server: &Server,
        script: impl Fn(&Call) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self::start_with(server, None, script)
    }

    pub(crate) fn start_with(
        server: &Server,
        tls: Option<TlsAcceptor>,
        script: impl Fn(&Call) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let (script, calls) = (Box::new(script), Mutex::default());
        let state = Arc::new(State { server_port: server.port(), script, calls });
        let (stop, stopped) = oneshot::channel();
        let port = listener.local_addr().unwrap().port();
        let gateway = Self { port, state: state.clone(), _stop: stop };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                let (tls, state) = (tls.clone(), state.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => serve(tls.accept(socket).await?, state).await,
                        None => serve(socket, state).await,
                    }
                });
            }
        });
        thread::spawn(move || runtime.block_on(stopped));
        gateway
    }

    pub(crate) fn url(&self) -> String {
        format!("grpc://127.0.0.1:{}", self.port)
    }

    pub(crate) fn calls(&self, method: &str) -> Vec<Call> {
        let calls = self.state.calls.lock().unwrap();
        calls.iter().filter(|call| call.method == method).cloned().collect()
    }
}

pub(crate) fn field(tag: u64, contents: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoded = Vec::new();
    encode_varint(tag << 3 | 2, &mut encoded);
    encode_varint(contents.as_ref().len() as u64, &mut encoded);
    [&encoded, contents.as_ref()].concat()
}

pub(crate) fn number(tag: u64, value: u64) -> Vec<u8> {
    let mut encoded = Vec::new();
    encode_varint(tag << 3, &mut encoded);
    encode_varint(value, &mut encoded);
    encoded
}

async fn serve(socket: impl AsyncRead + AsyncWrite + Unpin, state: Arc<State>) -> Result<()> {
    let mut connection = h2::server::handshake(socket).await?;
    while let Some((request, respond)) = connection.accept().await.transpose()? {
        tokio::spawn(answer(request, respond, state.clone()));
    }
    Ok(())
}

async fn answer(
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    state: Arc<State>,
) -> Result<()> {
    let (head, mut stream) = request.into_parts();
    let mut body = Vec::new();
    // A message follows a byte of flags and four of length.
    let message = loop {
        body.extend(next_data(&mut stream).await?.context("no message")?.as_ref());
        if let [_, a, b, c, d, ref rest @ ..] = *body
            && let Some(message) = rest.get(..u32::from_be_bytes([a, b, c, d]) as usize)
        {
            break message.to_vec();
        }
    };
    let reply = {
        let mut calls = state.calls.lock().unwrap();
        let method = head.uri.path().rsplit('/').next().unwrap().to_owned();
        let index = calls.iter().filter(|call| call.method == method).count();
        calls.push(Call { method, index, headers: head.headers.clone(), message });
        (state.script)(calls.last().unwrap())
    };
    let (messages, status) = match reply {
        Reply::Real => {
            while let Some(data) = next_data(&mut stream).await? {
                body.extend_from_slice(&data);
            }
            let request = Request::from_parts(head, body.into());
            return forward(request, respond, state.server_port).await;
        }
        Reply::Broken(messages) => (messages, Some(Status::unavailable(""))),
        Reply::Messages(messages) => (messages, Some(Status::ok(""))),
        Reply::Unending(messages) => (messages, None),
        Reply::Garbled { in_headers } => return garble(respond, in_headers),
        Reply::Fail(status) => (Vec::new(), Some(status)),
    };
    let response = Response::builder().header("content-type", "application/grpc").body(())?;
    let mut sink = respond.send_response(response, false)?;
    for message in messages {
        let length = (message.len() as u32).to_be_bytes();
        sink.send_data([&[0][..], &length, &message].concat().into(), false)?;
    }
    let Some(status) = status else { return std::future::pending().await };
    Ok(sink.send_trailers(status.into_http::<()>().into_parts().0.headers)?)
}

fn garble(mut respond: SendResponse<Bytes>, in_headers: bool) -> Result<()> {
    let mut status = Status::permission_denied("garbled").into_http::<()>();
    status.headers_mut().insert("grpc-status-details-bin", "!".try_into()?);
    if in_headers {
        respond.send_response(status, true)?;
    } else {
        respond.send_response(Response::new(()), false)?.send_trailers(status.headers().clone())?;
    }
    Ok(())
}

async fn forward(
    request: Request<Bytes>,
    mut respond: SendResponse<Bytes>,
    port: u16,
) -> Result<()> {
    let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    socket.set_nodelay(true)?;
    let (mut server, connection) = h2::client::handshake(socket).await?;
    tokio::spawn(connection);
    let (head, body) = request.into_parts();
    let (response, mut sink) = server.send_request(Request::from_parts(head, ()), false)?;
    sink.send_data(body, true)?;
    let (head, mut stream) = response.await?.into_parts();
    let mut sink = respond.send_response(Response::from_parts(head, ()), false)?;
    while let Some(data) = next_data(&mut stream).await? {
        sink.send_data(data, false)?;
    }
    Ok(sink.send_trailers(stream.trailers().await?.unwrap_or_default())?)
}

async fn next_data(stream: &mut RecvStream) -> Result<Option<Bytes>> {
    let data = stream.data().await.transpose()?;
    stream.flow_control().release_capacity(data.as_ref().map_or(0, Bytes::len))?;
    Ok(data)
}
