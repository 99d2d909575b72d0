//! A blocking client for the Remote Execution API, version 2. It knows nothing of GPUs or flags.
//!
//! It writes no file: all that a server sends comes back as bytes, checked against their digest.
//! Every wait has a deadline, and no message holds a header's value.

mod action;
mod blob;
mod capabilities;
mod client;
mod config;
mod connection;
mod download;
mod error;
mod execute;
mod interrupt;
mod meter;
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
pub use client::{Client, Traffic};
pub use config::{Mode, RemoteConfig};
pub use error::{Error, ErrorKind, Result};
pub use outcome::{Outcome, Output};
pub use record::Record;
