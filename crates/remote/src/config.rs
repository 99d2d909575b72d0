//! The `OFFCC_REMOTE` variables. Reading them touches no file and no network.

use std::ffi::OsString;
use std::net::IpAddr;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fmt};

use anyhow::{Context, Result, bail, ensure};
use tonic::metadata::{AsciiMetadataKey, AsciiMetadataValue};
use tonic::transport::Uri;

/// The API forbids these as parts of an instance name.
const RESERVED_WORDS: &[&str] = &[
    "actionResults",
    "actions",
    "blobs",
    "capabilities",
    "compressed-blobs",
    "operations",
    "uploads",
];

#[derive(Clone, Debug)]
pub struct RemoteConfig {
    /// `grpc://HOST:PORT` or `grpcs://HOST:PORT`. It holds no secret.
    pub server: String,
    pub mode: Mode,
    pub instance: String,
    /// The platform properties that select a worker, sorted as the API requires.
    pub platform: Vec<(String, String)>,
    /// How many jobs may run remotely at once.
    pub jobs: usize,
    /// Whether even jobs that are too short to gain from it run remotely.
    pub force: bool,
    /// How long the server may stay silent.
    pub timeout: Duration,
    /// How long an action may wait for a worker.
    pub queue_timeout: Duration,
    /// How long an action may take in all.
    pub run_timeout: Duration,
    pub(crate) uri: Uri,
    pub(crate) tls: Option<Tls>,
    pub(crate) headers: Headers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Remote execution and remote caching.
    Execute,
    /// Remote caching only.
    Cache,
    /// Read from the remote cache, and never write to it.
    Read,
}

#[derive(Clone, Debug)]
pub(crate) struct Tls {
    /// The CA certificate to trust in place of the system's.
    pub(crate) authority: Option<PathBuf>,
    /// The client certificate and its key, for mutual TLS.
    pub(crate) identity: Option<(PathBuf, PathBuf)>,
}

impl RemoteConfig {
    /// `None` unless `OFFCC_REMOTE` is set.
    pub fn from_environment() -> Result<Option<Self>> {
        Self::from_variables(|name| env::var_os(name))
    }

    pub fn from_variables(lookup: impl Fn(&str) -> Option<OsString>) -> Result<Option<Self>> {
        let variables = Variables(&lookup);
        let Some(address) = variables.text("OFFCC_REMOTE")? else { return Ok(None) };
        let uri = parse_address(&address)?;
        let is_encrypted = uri.scheme_str() == Some("https");
        let headers = Headers::parse(variables.pairs("OFFCC_REMOTE_HEADERS")?)?;
        ensure!(
            headers.0.is_empty() || is_encrypted || uri.host().is_some_and(is_loopback),
            "OFFCC_REMOTE_HEADERS would travel in clear text; use grpcs:// in OFFCC_REMOTE"
        );
        let tls = variables.tls()?;
        ensure!(
            is_encrypted || tls.authority.is_none() && tls.identity.is_none(),
            "OFFCC_REMOTE_CA and OFFCC_REMOTE_CERT need grpcs:// in OFFCC_REMOTE"
        );
        let mut platform = variables.pairs("OFFCC_REMOTE_PLATFORM")?;
        platform.sort();
        platform.dedup();
        let instance = variables.text("OFFCC_REMOTE_INSTANCE")?.unwrap_or_default();
        if let Some(word) = instance.split('/').find(|part| RESERVED_WORDS.contains(part)) {
            bail!("OFFCC_REMOTE_INSTANCE must not hold '{word}', which the API reserves");
        }
        let mode = |text: &str| match text {
            "execute" => Some(Mode::Execute),
            "cache" => Some(Mode::Cache),
            "read" => Some(Mode::Read),
            _ => None,
        };
        let switch = |text: &str| match text {
            "on" | "1" => Some(true),
            "off" | "0" => Some(false),
            _ => None,
        };
        let count = |text: &str| text.parse().ok().map(NonZero::<usize>::get);
        Ok(Some(Self {
            server: address.trim_end_matches('/').into(),
            mode: (variables.parse("OFFCC_REMOTE_MODE", "execute, cache or read", mode)?)
                .unwrap_or(Mode::Execute),
            instance,
            platform,
            jobs: variables.parse("OFFCC_REMOTE_JOBS", "a number from 1 up", count)?.unwrap_or(64),
            force: variables.parse("OFFCC_REMOTE_FORCE", "on or off", switch)?.unwrap_or(false),
            timeout: variables.seconds("OFFCC_REMOTE_TIMEOUT", 10)?,
            queue_timeout: variables.seconds("OFFCC_REMOTE_QUEUE_TIMEOUT", 60)?,
            run_timeout: variables.seconds("OFFCC_REMOTE_RUN_TIMEOUT", 3600)?,
            uri,
            tls: is_encrypted.then_some(tls),
            headers,
        }))
    }

    /// The name of `path` in the ByteStream API.
    pub(crate) fn resource(&self, path: &str) -> String {
        if self.instance.is_empty() { path.into() } else { format!("{}/{path}", self.instance) }
    }
}

/// No error repeats the address, which may hold a password.
fn parse_address(address: &str) -> Result<Uri> {
    const EXPECTED: &str =
        "invalid value in OFFCC_REMOTE; expected grpc://HOST:PORT or grpcs://HOST:PORT";
    ensure!(
        !address.contains('@'),
        "OFFCC_REMOTE must not hold credentials; put them in OFFCC_REMOTE_HEADERS"
    );
    let (scheme, authority) = match address.split_once("://") {
        Some(("grpc", rest)) => ("http", rest.trim_end_matches('/')),
        Some(("grpcs", rest)) => ("https", rest.trim_end_matches('/')),
        _ => bail!(EXPECTED),
    };
    let uri = Uri::builder().scheme(scheme).authority(authority).path_and_query("/").build();
    let uri = uri.ok().context(EXPECTED)?;
    let host = uri.host().unwrap_or_default();
    ensure!(!host.is_empty() && (uri.port().is_some() || host == authority), EXPECTED);
    Ok(uri)
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

struct Variables<'a>(&'a dyn Fn(&str) -> Option<OsString>);

impl Variables<'_> {
    fn get(&self, name: &str) -> Option<OsString> {
        self.0(name).filter(|value| !value.is_empty())
    }

    fn text(&self, name: &str) -> Result<Option<String>> {
        let text = self.get(name).map(OsString::into_string).transpose();
        text.ok().with_context(|| format!("{name} is not UTF-8"))
    }

    /// Not for secrets: the error repeats the value.
    fn parse<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(text) = self.text(name)? else { return Ok(None) };
        let invalid = || format!("invalid value '{text}' in {name}; expected {expected}");
        parse(&text).with_context(invalid).map(Some)
    }

    fn seconds(&self, name: &str, default: u64) -> Result<Duration> {
        let parse =
            |text: &str| text.parse().ok().filter(|seconds| (0.001..=1e6).contains(seconds));
        let seconds = self.parse(name, "seconds, such as 30 or 0.5", parse)?;
        Ok(seconds.map_or(Duration::from_secs(default), Duration::from_secs_f64))
    }

    /// A list of `NAME=VALUE`, with commas or line breaks between.
    fn pairs(&self, name: &str) -> Result<Vec<(String, String)>> {
        let text = self.text(name)?.unwrap_or_default();
        let items = text.split([',', '\n']).filter(|item| !item.trim().is_empty());
        let mut pairs = Vec::new();
        for (index, item) in items.enumerate() {
            match item.split_once('=') {
                Some((key, value)) if !key.trim().is_empty() => {
                    pairs.push((key.trim().into(), value.trim().into()));
                }
                _ => bail!("item {} of {name} is not NAME=VALUE", index + 1),
            }
        }
        Ok(pairs)
    }

    fn tls(&self) -> Result<Tls> {
        let path = |name: &str| {
            let value = self.get(name);
            // Otherwise the "unable to read" error would print a private key as the file's name.
            let is_pem = value.as_ref().is_some_and(|it| it.to_string_lossy().contains("-----"));
            ensure!(!is_pem, "{name} takes the path of a PEM file, not its contents");
            Ok(value.map(PathBuf::from))
        };
        let (certificate, key) = (path("OFFCC_REMOTE_CERT")?, path("OFFCC_REMOTE_KEY")?);
        ensure!(
            certificate.is_some() == key.is_some(),
            "OFFCC_REMOTE_CERT and OFFCC_REMOTE_KEY must be set together"
        );
        Ok(Tls { authority: path("OFFCC_REMOTE_CA")?, identity: certificate.zip(key) })
    }
}

/// Sent with every call. Their values are secret.
#[derive(Clone)]
pub(crate) struct Headers(pub(crate) Vec<(AsciiMetadataKey, AsciiMetadataValue)>);

impl Headers {
    fn parse(pairs: Vec<(String, String)>) -> Result<Self> {
        let mut headers = Vec::new();
        for (index, (name, value)) in pairs.iter().enumerate() {
            let name = name.parse::<AsciiMetadataKey>().ok();
            let value = value.parse::<AsciiMetadataValue>().ok().filter(|_| value.is_ascii());
            let (name, mut value) = name.zip(value).with_context(|| {
                format!("item {} of OFFCC_REMOTE_HEADERS is not a valid header", index + 1)
            })?;
            value.set_sensitive(true);
            headers.push((name, value));
        }
        Ok(Self(headers))
    }

    /// Replaces each header value in `text` with `***`. The words of a value are replaced too,
    /// because a server may echo a token without its `Bearer`.
    pub(crate) fn redact(&self, text: &str) -> String {
        let values = self.0.iter().filter_map(|(_, value)| value.to_str().ok());
        let mut secrets: Vec<_> = values.flat_map(|it| it.split(' ').chain([it])).collect();
        // Shorter words would match ordinary text.
        secrets.retain(|secret| secret.len() >= 4);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.iter().fold(text.into(), |text, secret| text.replace(secret, "***"))
    }
}

impl fmt::Debug for Headers {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "({} hidden)", self.0.len())
    }
}
