//! Mutual TLS. `buildbox-casd` has no TLS, so the gateway terminates it.

use std::sync::Arc;

use offcc_remote::ErrorKind;
use offcc_testkit::{Sandbox, Server, program};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig, crypto};

use crate::gateway::{Gateway, Reply};
use crate::{assert_fails, client, output, shell};

#[test]
fn each_side_must_show_a_certificate_that_the_other_trusts() {
    let (server, sandbox) = (Server::start(), Sandbox::default());
    let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:false";
    certify(&sandbox, "ca", "");
    certify(&sandbox, "stranger", "");
    certify(&sandbox, "server", &format!("{signed} -addext subjectAltName=IP:127.0.0.1"));
    certify(&sandbox, "client", signed);
    let gateway = Gateway::start_with(&server, Some(acceptor(&sandbox)), |_| Reply::Real);
    let connect = |host: &str, files: &[&str]| {
        let paths: Vec<_> = files.iter().map(|it| sandbox.path(it).display().to_string()).collect();
        let variables = ["CA", "CERT", "KEY"].into_iter().zip(paths.iter().map(String::as_str));
        client(&format!("grpcs://{host}:{}", gateway.port), &Vec::from_iter(variables))
    };
    let good = ["ca.pem", "client.pem", "client.key"];
    let refused = [
        ("127.0.0.1", &["stranger.pem", good[1], good[2]][..], "UnknownIssuer"),
        ("localhost", &good, "not valid for name"),
        ("127.0.0.1", &["ca.pem"], "connecting"),
        ("127.0.0.1", &["ca.pem", "stranger.pem", "stranger.key"], "connecting"),
        ("127.0.0.1", &["ca.pem", "client.pem", "stranger.key"], "unable to use the certificates"),
        ("127.0.0.1", &["gone.pem"], "gone.pem': No such file"),
    ];
    std::thread::scope(|scope| {
        for (host, files, text) in refused {
            scope.spawn(move || {
                assert_fails(connect(host, files).get(b""), ErrorKind::Server, text)
            });
        }
    });
    assert!(gateway.calls("GetCapabilities").is_empty());
    assert_eq!(output(connect("127.0.0.1", &good).execute(&shell("echo a >out"))), b"a\n");
}

fn certify(sandbox: &Sandbox, name: &str, options: &str) {
    let arguments = format!(
        "req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN={name} \
         -out {name}.pem -keyout {name}.key {options}"
    );
    sandbox.run(program("openssl"), arguments.split_whitespace()).ok();
}

#[allow(deprecated, reason = "ring is the provider that the client is built with")]
fn acceptor(sandbox: &Sandbox) -> TlsAcceptor {
    let certificate = |name| CertificateDer::from_pem_file(sandbox.path(name)).unwrap();
    let mut authorities = RootCertStore::empty();
    authorities.add(certificate("ca.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(sandbox.path("server.key")).unwrap();
    let provider = Arc::new(crypto::ring::default_provider());
    let verifier =
        WebPkiClientVerifier::builder_with_provider(authorities.into(), provider.clone());
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier.build().unwrap())
        .with_single_cert(vec![certificate("server.pem")], key)
        .unwrap();
    config.alpn_protocols = vec!["h2".into()];
    Arc::new(config).into()
}
