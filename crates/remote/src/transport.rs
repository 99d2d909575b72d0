//! HTTP/2 to the server, with or without TLS.

use std::fs;
use std::path::Path;

use http::{HeaderMap, Response};
use http_body_util::BodyExt;
use tonic::body::Body;
use tonic::metadata::MetadataMap;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tower::util::MapResponse;

use crate::config::Tls;
use crate::{Error, RemoteConfig, Result};

pub(crate) type Transport = MapResponse<Channel, fn(Response<Body>) -> Response<Body>>;

/// Does not connect yet. The first call does, and so does the first call after a disconnection.
pub(crate) fn new(config: &RemoteConfig) -> Result<Transport> {
    let mut endpoint = Endpoint::from(config.uri.clone());
    if let Some(tls) = &config.tls {
        let host = config.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        endpoint = endpoint.tls_config(tls_config(tls)?.domain_name(host)).map_err(|error| {
            Error::server(format!("unable to use the certificates: {}", root_cause(&error)))
        })?;
    }
    Ok(MapResponse::new(endpoint.connect_lazy(), drop_malformed_details))
}

/// The innermost error's message. The outer ones say only such things as "transport error".
pub(crate) fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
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

/// tonic panics if the details of a status are not Base64.
fn drop_malformed_details(mut response: Response<Body>) -> Response<Body> {
    fn clean(headers: &mut HeaderMap) {
        const DETAILS: &str = "grpc-status-details-bin";
        let metadata = MetadataMap::from_headers(headers.clone());
        if metadata.get_bin(DETAILS).is_some_and(|details| details.to_bytes().is_err()) {
            headers.remove(DETAILS);
        }
    }
    clean(response.headers_mut());
    response.map(|body| {
        Body::new(body.map_frame(|mut frame| {
            if let Some(trailers) = frame.trailers_mut() {
                clean(trailers);
            }
            frame
        }))
    })
}
