//! What the specification allows a server to do, and the real one here does not.

use std::thread;
use std::time::{Duration, Instant};

use offcc_remote::{Blob, Digest, ErrorKind};
use offcc_testkit::Server;
use tonic::{Code, Status};

use crate::gateway::{Call, Gateway, Reply, field, number};
use crate::{LARGE, assert_fails, client, copy, noise, output, record, shell};

const SMALL_BATCH: u64 = 2000;

/// Capabilities with SHA-256, a cache that we may write to, and these other fields of the cache's.
fn cache_with(fields: &[Vec<u8>]) -> Reply {
    let cache = [number(1, 1), field(2, number(1, 1)), fields.concat()].concat();
    Reply::Messages(vec![field(1, cache)])
}

fn any(tag: u64, name: &str, message: Vec<u8>) -> Vec<u8> {
    field(tag, [field(1, format!("type.googleapis.com/{name}")), field(2, message)].concat())
}

fn digest(contents: &[u8]) -> Vec<u8> {
    [field(1, &Digest::of(contents).to_string()[..64]), number(2, contents.len() as u64)].concat()
}

fn queued() -> Vec<u8> {
    at_stage(2)
}

pub(crate) fn at_stage(stage: u64) -> Vec<u8> {
    let metadata =
        any(2, "build.bazel.remote.execution.v2.ExecuteOperationMetadata", number(1, stage));
    [field(1, "operations/1"), metadata].concat()
}

pub(crate) fn ended(response: Vec<u8>) -> Reply {
    let response = any(5, "build.bazel.remote.execution.v2.ExecuteResponse", response);
    Reply::Messages(vec![[field(1, "operations/1"), number(3, 1), response].concat()])
}

pub(crate) fn is(call: &Call) -> (&str, usize) {
    (&call.method, call.index)
}

#[test]
fn transfers_keep_to_the_stated_limits_and_skip_the_empty_blob() {
    let server = Server::start();
    let gateway = Gateway::start(&server, |call| match is(call) {
        ("GetCapabilities", _) => cache_with(&[number(4, SMALL_BATCH), number(8, 5000)]),
        _ => Reply::Real,
    });
    let client = client(&gateway.url(), &[]);
    let contents = [1200, 1200, 3000, 0].map(noise);
    let [a, b, c, d] = contents.each_ref().map(Vec::as_slice);
    client.put(b"key", &record([("a", a), ("b", b), ("c", c), ("d", d)])).unwrap();
    assert_eq!(client.download(&[a, b, c, d].map(Digest::of)).unwrap().unwrap(), contents);
    let batches = gateway.calls("BatchUpdateBlobs");
    assert!(batches.iter().all(|call| call.message.len() as u64 <= SMALL_BATCH));
    let counts = ["Write", "Read", "BatchReadBlobs"].map(|method| gateway.calls(method).len());
    assert_eq!(counts, [1, 1, 2]);
    for method in ["FindMissingBlobs", "BatchReadBlobs"] {
        assert!(!gateway.calls(method).iter().any(|call| call.holds(&digest(b"")[..66])));
    }
    let too_large = client.put(b"key", &record([("a", &noise(5001))]));
    assert_fails(too_large, ErrorKind::Request, "takes 5000 at most");
    assert_fails(client.execute(&shell("")), ErrorKind::Request, "does not run jobs");
}

#[test]
fn a_server_that_cannot_serve_us_says_why() {
    let server = Server::start();
    let version_3 = [field(4, number(1, 3)), field(5, number(1, 3))].concat();
    for (capabilities, kind, text) in [
        (version_3, ErrorKind::Server, "version 3.0"),
        (field(2, number(2, 1)), ErrorKind::Server, "no cache"),
        (field(1, number(1, 9)), ErrorKind::Server, "SHA-256"),
        (field(1, number(1, 1)), ErrorKind::Request, "does not let us write"),
    ] {
        let gateway = Gateway::start(&server, move |call| match is(call) {
            ("GetCapabilities", _) => Reply::Messages(vec![capabilities.clone()]),
            _ => Reply::Real,
        });
        assert_fails(client(&gateway.url(), &[]).put(b"", &record([("a", b"a")])), kind, text);
        assert!(gateway.calls("BatchUpdateBlobs").is_empty());
    }
    let lost = client(&server.url(), &[("INSTANCE", "unknown")]);
    assert_fails(lost.execute(&shell("")), ErrorKind::Server, "unknown");
}

#[test]
fn only_failures_that_may_pass_are_tried_again() {
    let server = Server::start();
    for (code, attempts) in [
        (Code::Unavailable, 2),
        (Code::Aborted, 2),
        (Code::InvalidArgument, 1),
        (Code::PermissionDenied, 1),
        (Code::ResourceExhausted, 1),
        (Code::Unauthenticated, 1),
    ] {
        let gateway = Gateway::start(&server, move |call| match is(call) {
            ("GetActionResult", 0) => Reply::Fail(Status::new(code, "")),
            _ => Reply::Real,
        });
        assert_eq!(client(&gateway.url(), &[]).get(b"").is_ok(), attempts == 2, "{code:?}");
        assert_eq!(gateway.calls("GetActionResult").len(), attempts, "{code:?}");
    }
}

#[test]
fn a_requested_pause_is_kept_unless_it_is_too_long() {
    let server = Server::start();
    let busy = |delay| {
        let details = any(3, "google.rpc.RetryInfo", field(1, delay));
        Reply::Fail(Status::with_details(Code::ResourceExhausted, "busy", details.into()))
    };
    let gateway = Gateway::start(&server, move |call| match is(call) {
        ("GetActionResult", 0) => busy(number(2, 400_000_000)),
        ("GetActionResult", 2) => busy(number(1, 3600)),
        _ => Reply::Real,
    });
    let (client, start) = (client(&gateway.url(), &[]), Instant::now());
    assert_eq!(client.get(b"").unwrap(), None);
    assert!(start.elapsed() >= Duration::from_millis(400));
    assert_fails(client.get(b""), ErrorKind::Server, "busy");
}

#[test]
fn each_blob_of_a_batch_has_its_own_status() {
    let server = Server::start();
    let entry = |contents, code: Code| {
        field(1, [field(1, digest(contents)), field(2, number(1, code as u64))].concat())
    };
    let gateway = Gateway::start(&server, move |call| match is(call) {
        ("BatchUpdateBlobs", 0) => Reply::Messages(vec![
            [entry(b"stored", Code::Ok), entry(b"delayed", Code::Unavailable)].concat(),
        ]),
        ("BatchUpdateBlobs", 1) => {
            Reply::Messages(vec![entry(b"delayed", Code::ResourceExhausted)])
        }
        _ => Reply::Real,
    });
    let stored =
        client(&gateway.url(), &[]).put(b"", &record([("a", b"stored"), ("b", b"delayed")]));
    assert_fails(stored, ErrorKind::Server, "ResourceExhausted");
    let [_, again] = &gateway.calls("BatchUpdateBlobs")[..] else { panic!("not two attempts") };
    assert!(again.holds("delayed") && !again.holds("stored"));
    assert!(gateway.calls("UpdateActionResult").is_empty());
}

#[test]
fn streams_that_end_short_are_mended_and_name_the_instance() {
    let server = Server::start_with(["--local-server-instance=a/b"]);
    let contents = noise(3000);
    let (start, whole) = (field(10, &contents[..1000]), field(10, &contents));
    let gateway = Gateway::start(&server, move |call| match is(call) {
        ("GetCapabilities", _) => cache_with(&[number(4, SMALL_BATCH)]),
        ("Write", 0) => Reply::Messages(vec![number(1, 2999)]),
        ("Read", 0) => Reply::Broken(vec![start.clone()]),
        ("Read", 2) => Reply::Messages(vec![whole.clone(), whole.clone()]),
        _ => Reply::Real,
    });
    let client = client(&gateway.url(), &[("INSTANCE", "a/b")]);
    client.put(b"key", &record([("a", &contents)])).unwrap();
    for _ in 0..2 {
        assert_eq!(client.download(&[Digest::of(&contents)]).unwrap().unwrap(), [&*contents]);
    }
    let (writes, reads) = (gateway.calls("Write"), gateway.calls("Read"));
    assert!(writes[1].holds("a/b/uploads/") && writes[0].message != writes[1].message);
    let name = field(1, format!("a/b/blobs/{}", Digest::of(&contents)));
    assert_eq!(reads[1].message, [name.clone(), number(2, 1000)].concat());
    assert_eq!(reads[3].message, name);
    let huge = Digest { size: 1 << 62, ..Digest::of(b"") };
    assert_fails(client.download(&[huge]), ErrorKind::Server, "do not fit in memory");
}

#[test]
fn an_upload_ends_early_if_the_server_has_the_blob_by_then() {
    let server = Server::start();
    let gateway = Gateway::start(&server, |call| match is(call) {
        ("Write", _) => Reply::Messages(vec![number(1, LARGE as u64)]),
        ("UpdateActionResult", _) => Reply::Messages(vec![Vec::new()]),
        _ => Reply::Real,
    });
    let client = client(&gateway.url(), &[]);
    client.put(b"key", &record([("a", &noise(LARGE))])).unwrap();
    assert!(gateway.calls("Write").len() == 1 && client.traffic().sent < LARGE as u64);
}

#[test]
fn a_stream_that_stalls_is_given_up() {
    let server = Server::start();
    let gateway = Gateway::start(&server, |call| match is(call) {
        ("GetCapabilities", _) => cache_with(&[number(4, SMALL_BATCH)]),
        ("Write" | "Read", _) => Reply::Unending(Vec::new()),
        _ => Reply::Real,
    });
    let (client, contents) = (client(&gateway.url(), &[("TIMEOUT", "3")]), noise(3000));
    thread::scope(|scope| {
        scope.spawn(|| {
            let fetched = client.download(&[Digest::of(&contents)]);
            assert_fails(fetched, ErrorKind::Server, "fetching files: no answer");
        });
        let stored = client.put(b"key", &record([("a", &contents)]));
        assert_fails(stored, ErrorKind::Server, "sending a file: no answer");
    });
}

#[test]
fn an_operation_is_awaited_while_it_exists_and_then_started_again() {
    let server = Server::start();
    let gateway = Gateway::start(&server, |call| match is(call) {
        // More often than a call is ever tried again.
        ("Execute", 0) | ("WaitExecution", 0..7) => Reply::Messages(vec![queued()]),
        ("WaitExecution", _) => Reply::Fail(Status::not_found("")),
        _ => Reply::Real,
    });
    assert_eq!(output(client(&gateway.url(), &[]).execute(&shell("echo a >out"))), b"a\n");
    let waits = gateway.calls("WaitExecution");
    assert!(waits.len() == 8 && waits[7].message == field(1, "operations/1"));
}

#[test]
fn an_action_that_no_worker_takes_is_cancelled() {
    let server = Server::start();
    let gateway = Gateway::start(&server, |call| match is(call) {
        ("Execute", 0) => Reply::Unending(vec![queued()]),
        ("Execute", _) => Reply::Unending(Vec::new()),
        _ => Reply::Real,
    });
    let client = client(&gateway.url(), &[("QUEUE_TIMEOUT", "2")]);
    for _ in 0..2 {
        assert_fails(client.execute(&shell("")), ErrorKind::Server, "no worker took it in 2 s");
    }
    assert!(gateway.calls("CancelOperation")[0].holds("operations/1"));
}

#[test]
fn a_result_beside_a_bad_status_does_not_count() {
    let server = Server::start();
    let failed = |code: Code| [field(1, ""), field(3, number(1, code as u64))].concat();
    for (response, attempts, text) in [
        (failed(Code::DeadlineExceeded), 1, "DeadlineExceeded"),
        (failed(Code::Cancelled), 1, "Cancelled"),
        (failed(Code::Unavailable), 3, "Unavailable"),
        (Vec::new(), 3, "without a result"),
    ] {
        let gateway = Gateway::start(&server, move |call| match is(call) {
            ("Execute", _) => ended(response.clone()),
            _ => Reply::Real,
        });
        assert_fails(client(&gateway.url(), &[]).execute(&shell("")), ErrorKind::Request, text);
        assert_eq!(gateway.calls("Execute").len(), attempts);
    }
}

#[test]
fn a_blob_that_a_failure_names_is_sent_again_though_the_server_claims_it() {
    let server = Server::start();
    let subject = field(2, format!("blobs/{}", Digest::of(b"input")));
    let violation = field(1, [field(1, "MISSING"), subject].concat());
    let status = [number(1, 9), any(3, "google.rpc.PreconditionFailure", violation)].concat();
    let gateway = Gateway::start(&server, move |call| match is(call) {
        ("Execute", 0) => ended(field(3, &status)),
        ("Execute", 1) => {
            Reply::Fail(Status::with_details(Code::FailedPrecondition, "", status.clone().into()))
        }
        _ => Reply::Real,
    });
    assert_eq!(output(client(&gateway.url(), &[]).execute(&copy(Blob::bytes("input")))), b"input");
    let uploads = gateway.calls("BatchUpdateBlobs");
    assert!(uploads.len() == 3 && uploads.iter().all(|call| call.holds("input")));
}

#[test]
fn text_may_come_inside_the_result() {
    let server = Server::start();
    let result = [number(4, 1), field(5, "said"), field(7, "complained")].concat();
    let gateway = Gateway::start(&server, move |call| match is(call) {
        ("Execute", _) => ended(field(1, &result)),
        _ => Reply::Real,
    });
    let outcome = client(&gateway.url(), &[]).execute(&shell("")).unwrap();
    assert_eq!((outcome.stdout, outcome.stderr), ("said".into(), "complained".into()));
}

#[test]
fn a_command_is_in_canonical_form_for_old_and_new_servers() {
    let server = Server::start();
    let gateway = Gateway::start(&server, |_| Reply::Real);
    let client = client(&gateway.url(), &[("PLATFORM", "b=1, a=2,a=1")]);
    client.execute(&shell("true")).unwrap();
    let pair = |tag, name, value| field(tag, [field(1, name), field(2, value)].concat());
    let platform = [pair(1, "a", "1"), pair(1, "a", "2"), pair(1, "b", "1")].concat();
    let mut command = ["/bin/sh", "-c", "true"].map(|word| field(1, word)).concat();
    command.extend([pair(2, "PATH", "/usr/bin"), field(3, "out")].concat());
    command.extend([field(5, &platform), field(7, "out")].concat());
    let action = [field(1, digest(&command)), field(2, &digest(b"")[..66]), field(10, platform)];
    let request = [field(6, digest(&action.concat())), number(9, 1)].concat();
    assert_eq!(gateway.calls("Execute")[0].message, request);
}

#[test]
fn headers_go_with_every_call_and_into_no_message_or_error() {
    let server = Server::start();
    let gateway = Gateway::start(&server, |call| match is(call) {
        ("GetActionResult", 1) => Reply::Fail(Status::unauthenticated("bad token\n\x1b hunter2")),
        _ => Reply::Real,
    });
    let client = client(&gateway.url(), &[("HEADERS", "Authorization=Bearer hunter2,x-pad=YQ==")]);
    client.execute(&shell("echo a >out")).unwrap();
    for method in ["GetCapabilities", "BatchUpdateBlobs", "Execute", "BatchReadBlobs"] {
        let call = &gateway.calls(method)[0];
        assert!(
            call.headers["authorization"] == "Bearer hunter2" && call.headers["x-pad"] == "YQ=="
        );
        assert!(!call.holds("hunter2"));
    }
    assert_fails(client.get(b""), ErrorKind::Server, "bad token   *** (Unauthenticated)");
}
