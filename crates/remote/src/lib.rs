//! A blocking client for the Remote Execution API, version 2. It knows nothing of GPUs or flags.
//!
//! It writes no files: whatever a server sends is checked against its digest and returned as bytes.
//! Every wait has a deadline, and no error message holds a value of `OFFCC_REMOTE_HEADERS`.

mod action;
mod blob;
mod capabilities;
mod client;
mod codec;
mod config;
mod connection;
mod download;
mod error;
mod execute;
mod interrupt;
mod operation;
mod outcome;
mod proto;
mod record;
mod retry;
mod transport;
mod tree;
mod upload;

pub use action::{Action, Input};
pub use blob::{Blob, Digest};
pub use capabilities::Capabilities;
pub use client::Client;
pub use codec::Traffic;
pub use config::{Mode, RemoteConfig};
pub use error::{Error, ErrorKind, Result};
pub use outcome::{Outcome, Output};
pub use record::Record;
