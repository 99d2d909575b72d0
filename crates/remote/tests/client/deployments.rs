//! What widely used servers do by their sources, acted out in front of the real one here.

use std::sync::atomic::{AtomicBool, Ordering};

use offcc_remote::{Digest, ErrorKind};
use offcc_testkit::Server;
use prost::Message;
use tonic::Status;

use crate::gateway::{Gateway, Reply, field, number};
use crate::specification::{at_stage, ended, is};
use crate::{assert_fails, client, noise, output, record, shell};

const SHA256: u64 = 1;
const BLAKE3: u64 = 9;

#[derive(Message)]
struct BatchReadBlobsRequest {
    #[prost(message, repeated, tag = 2)]
    digests: Vec<DigestSize>,
}

#[derive(Message)]
struct DigestSize {
    #[prost(int64, tag = 2)]
    size_bytes: i64,
}

/// SHA-256 or BLAKE3, no stated limit on a batch, a cache that we may write to, and execution.
fn capabilities(default_function: u64) -> Reply {
    let cache = [number(1, SHA256), number(1, BLAKE3), field(2, number(1, 1))].concat();
    let execution = [number(1, default_function), number(2, 1), number(5, SHA256)].concat();
    Reply::Messages(vec![[field(1, cache), field(2, execution)].concat()])
}

/// `bb-deployments` sets `maximumMessageSizeBytes`, which `BatchReadBlobs` of `bb-storage` enforces.
#[test]
fn buildbarn_refuses_a_batch_over_a_limit_that_it_does_not_state() {
    let server = Server::start();
    let asks_too_much = |message: &[u8]| {
        let digests = BatchReadBlobsRequest::decode(message).unwrap().digests;
        digests.iter().map(|it| it.size_bytes).sum::<i64>() > 2 << 20
    };
    let gateway = Gateway::start(&server, move |call| match is(call) {
        ("GetCapabilities", _) => capabilities(SHA256),
        ("BatchReadBlobs", _) if asks_too_much(&call.message) => {
            Reply::Fail(Status::invalid_argument("too large"))
        }
        _ => Reply::Real,
    });
    let client = client(&gateway.url(), &[]);
    let contents = [3_000_000, 800_000, 800_000, 800_000].map(noise);
    let [a, b, c, d] = contents.each_ref().map(Vec::as_slice);
    client.put(b"key", &record([("a", a), ("b", b), ("c", c), ("d", d)])).unwrap();
    assert!(client.download(&[a, b, c, d].map(Digest::of)).unwrap().unwrap() == contents);
}

/// Its scheduler wants exactly the properties of a worker, and those of `bb-deployments` have two.
#[test]
fn buildbarn_has_workers_for_the_manuals_platform_and_any_other_is_a_fault_of_the_server() {
    let manual = include_str!("../../../../docs/remote.md");
    let example = manual.split_once("OFFCC_REMOTE_PLATFORM=").unwrap().1.lines().next().unwrap();
    let property = |name, value| field(1, [field(1, name), field(2, value)].concat());
    let image = property("container-image", "docker://IMAGE@sha256:HASH");
    let platform = field(10, [property("OSFamily", "linux"), image].concat());

    let (server, has_workers) = (Server::start(), AtomicBool::new(false));
    let gateway = Gateway::start(&server, move |call| {
        has_workers.fetch_or(call.holds(&platform), Ordering::Relaxed);
        match is(call) {
            ("Execute", _) if !has_workers.load(Ordering::Relaxed) => {
                Reply::Fail(Status::failed_precondition("No workers exist"))
            }
            // The real server must not get this action, because it would try to pull the image.
            ("Execute", _) => ended(field(1, field(5, "ran"))),
            _ => Reply::Real,
        }
    });
    let run = |it| client(&gateway.url(), &[("PLATFORM", it)]).execute(&shell(""));
    assert_fails(run("OSFamily=linux"), ErrorKind::Server, "No workers exist");
    assert_eq!(gateway.calls("Execute").len(), 1);
    assert_eq!(run(example).unwrap().stdout, b"ran");
}

/// It takes an unset `digest_function`, or a blob's name without one, to mean its own default.
#[test]
fn nativelink_is_told_the_digest_function_in_every_request() {
    let (server, large) = (Server::start(), noise(1_100_000));
    let (reply, size) = (field(10, &large), large.len() as u64);
    let gateway = Gateway::start(&server, move |call| match is(call) {
        ("GetCapabilities", _) => capabilities(BLAKE3),
        ("Write", _) => Reply::Messages(vec![number(1, size)]),
        ("Read", _) => Reply::Messages(vec![reply.clone()]),
        ("UpdateActionResult", _) => Reply::Messages(vec![Vec::new()]),
        _ => Reply::Real,
    });
    let client = client(&gateway.url(), &[]);
    assert_eq!(output(client.execute(&shell("echo a >out"))), b"a\n");
    client.put(b"key", &record([("a", &large)])).unwrap();
    client.download(&[Digest::of(&large)]).unwrap().unwrap();
    for (method, tag) in [
        ("Execute", 9),
        ("GetActionResult", 6),
        ("UpdateActionResult", 5),
        ("FindMissingBlobs", 3),
        ("BatchUpdateBlobs", 5),
        ("BatchReadBlobs", 4),
    ] {
        assert!(gateway.calls(method)[0].message.ends_with(&number(tag, SHA256)), "{method}");
    }
    for method in ["Write", "Read"] {
        assert!(gateway.calls(method)[0].holds(format!("blobs/sha256/{}", Digest::of(&large))));
    }
}

/// Some releases answer `Execute` with that stage, and say no more until a worker has the action.
#[test]
fn buildbuddy_has_an_action_queued_while_its_stage_is_unknown() {
    let server = Server::start();
    let gateway = Gateway::start(&server, |call| match is(call) {
        ("Execute", 0) => Reply::Unending(vec![at_stage(0)]),
        ("Execute", _) => Reply::Unending(vec![at_stage(0), at_stage(3), at_stage(0)]),
        _ => Reply::Real,
    });
    let run = |limit| {
        let limits = [("QUEUE_TIMEOUT", "1"), ("RUN_TIMEOUT", limit)];
        client(&gateway.url(), &limits).execute(&shell(""))
    };
    assert_fails(run("60"), ErrorKind::Server, "no worker took it in 1 s");
    assert_fails(run("3"), ErrorKind::Request, "did not end in 3 s");
}
