//! A server that is down, slow, restarted or wrong.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use offcc_remote::{Blob, Digest, ErrorKind};
use offcc_testkit::{Fault, Proxy, Server, wait_until};

use crate::gateway::{Gateway, Reply, field};
use crate::{LARGE, Slow, assert_fails, client, copy, noise, output, record, shell};

#[test]
fn a_dead_server_is_an_error_until_it_is_back() {
    let mut server = Server::start();
    let client = client(&server.url(), &[]);
    server.kill();
    assert_fails(client.get(b"key"), ErrorKind::Server, "connecting: Connection refused");
    server.restart();
    assert_eq!(client.get(b"key").unwrap(), None);
}

#[test]
fn an_action_starts_again_on_a_restarted_server() {
    let (mut server, slow) = (Server::start(), Slow::new(60));
    // Calls wait here during the restart, which on a busy machine outlasts the retries.
    let gate = Arc::new(Mutex::new(()));
    let passage = gate.clone();
    let gateway = Gateway::start(&server, move |_| passage.lock().map(|_| Reply::Real).unwrap());
    let client = client(&gateway.url(), &[("TIMEOUT", "60")]);
    thread::scope(|scope| {
        let running = scope.spawn(|| client.execute(&slow.action));
        slow.wait_until_running(true);
        let closed = gate.lock().unwrap();
        server.restart();
        drop(closed);
        assert_eq!(output(slow.finish(running)), b"done");
    });
    assert!(gateway.calls("Execute").len() > 1);
}

#[test]
fn a_broken_stream_is_taken_up_without_a_second_run() {
    let (server, slow) = (Server::start(), Slow::new(60));
    let gateway = Gateway::start(&server, |_| Reply::Real);
    let proxy = Proxy::start(gateway.port);
    thread::scope(|scope| {
        let running = scope.spawn(|| client(&proxy.url(), &[]).execute(&slow.action));
        slow.wait_until_running(true);
        proxy.cut();
        wait_until("the client waits again", || !gateway.calls("WaitExecution").is_empty());
        assert_eq!(output(slow.finish(running)), b"done");
    });
    assert_eq!(["Execute", "WaitExecution"].map(|method| gateway.calls(method).len()), [1, 1]);
}

#[test]
fn a_server_that_falls_silent_is_given_up() {
    let (server, slow) = (Server::start(), Slow::new(600));
    let proxy = Proxy::start(server.port());
    let client = client(&proxy.url(), &[("TIMEOUT", "3")]);
    thread::scope(|scope| {
        let running = scope.spawn(|| client.execute(&slow.action));
        slow.wait_until_running(true);
        proxy.set(Fault::Stall);
        assert_fails(
            running.join().unwrap(),
            ErrorKind::Server,
            "running a job: no answer in 3.0 s",
        );
    });
    let fresh = crate::client(&proxy.url(), &[("TIMEOUT", "0.1")]);
    assert_fails(fresh.get(b"key"), ErrorKind::Server, "no answer in 0.1 s");
}

#[test]
fn delays_and_a_few_drops_do_no_harm() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let run = |text: &str| client(&proxy.url(), &[]).execute(&copy(Blob::bytes(text)));
    proxy.set_times(Fault::Drop, 2);
    assert_eq!((output(run("dropped")), proxy.strikes()), (b"dropped".into(), 2));
    proxy.set(Fault::Delay(Duration::from_millis(30)));
    assert_eq!(output(run("delayed")), b"delayed");
    proxy.set(Fault::Drop);
    assert_fails(client(&proxy.url(), &[("TIMEOUT", "0.2")]).get(b""), ErrorKind::Server, "");
}

#[test]
fn a_corrupt_download_is_fetched_again_and_never_handed_on() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let client = client(&proxy.url(), &[]);
    for contents in [noise(10), noise(LARGE)] {
        client.put(b"key", &record([("a", &contents)])).unwrap();
        let strikes = proxy.strikes();
        proxy.set_times(Fault::Corrupt, 1);
        assert!(client.download(&[Digest::of(&contents)]).unwrap().unwrap() == [contents]);
        assert_eq!(proxy.strikes(), strikes + 1);
    }
    proxy.set(Fault::Corrupt);
    assert_fails(client.execute(&shell("echo a >out")), ErrorKind::Server, "not match its digest");
}

#[test]
fn a_malformed_reply_is_an_error() {
    let server = Server::start();
    let gateway = Gateway::start(&server, |call| match (&*call.method, call.index) {
        ("GetActionResult", index @ 0..2) => Reply::Garbled { in_headers: index == 0 },
        ("GetActionResult", 2) => Reply::Messages(vec![vec![0xff]]),
        ("GetActionResult", 3) => Reply::Messages(Vec::new()),
        ("GetActionResult", _) => Reply::Messages(vec![field(2, field(1, "without-a-digest"))]),
        _ => Reply::Real,
    });
    let client = client(&gateway.url(), &[]);
    for text in ["garbled", "garbled", "malformed digest"] {
        assert_fails(client.get(b""), ErrorKind::Server, text);
    }
}

#[test]
fn a_reply_cannot_name_another_path() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let client = client(&proxy.url(), &[]);
    let mut action = shell("echo a >declared");
    action.outputs = ["declared".into()].into();
    client.put(b"key", &record([("declared", b"a")])).unwrap();
    for path in ["sideways", "../above", "/rooted/"] {
        proxy.set(Fault::Replace("declared".into(), path.into()));
        assert_fails(client.execute(&action), ErrorKind::Server, "which is not an output");
    }
    assert_fails(client.get(b"key"), ErrorKind::Server, "malformed name");
}

#[test]
fn an_action_whose_output_was_evicted_runs_again() {
    let server = Server::start();
    let (client, action) = (client(&server.url(), &[]), shell("printf %s%s re sult >out"));
    client.execute(&action).unwrap();
    assert_eq!(server.evict(|contents| contents == b"result"), 1);
    let again = client.execute(&action);
    assert!(!again.as_ref().unwrap().was_cached && output(again) == b"result");
}

#[test]
fn inputs_that_are_evicted_before_the_run_are_sent_again() {
    let losses: [fn(&[u8]) -> bool; 2] = [|contents| contents == b"input", |_| true];
    for is_lost in losses {
        let server = Arc::new(Server::start());
        let evicting = Arc::downgrade(&server);
        let gateway = Gateway::start(&server, move |call| {
            if (&*call.method, call.index) == ("Execute", 0) {
                evicting.upgrade().unwrap().evict(is_lost);
            }
            Reply::Real
        });
        let outcome = client(&gateway.url(), &[]).execute(&copy(Blob::bytes("input")));
        assert_eq!(output(outcome), b"input");
        assert_eq!(gateway.calls("BatchUpdateBlobs").len(), 2);
    }
}
