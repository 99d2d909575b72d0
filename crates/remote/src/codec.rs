//! A codec that passes messages on as bytes, and counts them.
//!
//! With one codec, tonic's generic code is compiled once and not for each call.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use prost::bytes::{Buf, BufMut, Bytes};
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};

/// The bytes of the gRPC messages so far, without the overhead of HTTP/2 and TLS.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub sent: u64,
    pub received: u64,
}

#[derive(Clone, Default)]
pub(crate) struct CountingCodec {
    sent: Arc<AtomicU64>,
    received: Arc<AtomicU64>,
}

impl CountingCodec {
    pub(crate) fn traffic(&self) -> Traffic {
        Traffic { sent: self.sent.load(Relaxed), received: self.received.load(Relaxed) }
    }
}

impl Codec for CountingCodec {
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

impl Encoder for CountingCodec {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        self.sent.fetch_add(message.len() as u64, Relaxed);
        buffer.put_slice(&message);
        Ok(())
    }
}

impl Decoder for CountingCodec {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        self.received.fetch_add(buffer.remaining() as u64, Relaxed);
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }
}
