//! Actions on a server that works.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use offcc_remote::{Action, Blob, Digest, ErrorKind, Input, Output, Traffic};
use offcc_testkit::{Proxy, Sandbox, Server};

use crate::{LARGE, Slow, assert_fails, client, copy, noise, output, shell};

#[test]
fn an_action_sees_its_whole_tree_and_brings_back_only_its_outputs() {
    let script = "#!/bin/sh\ncat ../data/s* ../empty >'new/a b'; echo \"$1 $WORD\"
        echo oops >&2; : >nothing; chmod +x nothing; echo >undeclared";
    let input = |text: &str, is_executable| Input { blob: Blob::bytes(text), is_executable };
    let inputs = [
        ("tools/tool", input(script, true)),
        ("data/süß file", input("text", false)),
        ("data-2", input("text", false)),
        ("empty", input("", false)),
    ];
    let action = Action {
        arguments: vec!["../tools/tool".into(), "one two".into()],
        environment: [("WORD".into(), "three".into()), ("PATH".into(), "/usr/bin".into())].into(),
        inputs: inputs.map(|(path, input)| (path.into(), input)).into(),
        working_dir: "work".into(),
        outputs: ["new/a b", "nothing", "unwritten"].map(String::from).into(),
        ..Action::default()
    };
    let server = Server::start();
    let outcome = client(&server.url(), &[]).execute(&action).unwrap();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), (&b"one two three\n"[..], &b"oops\n"[..]));
    let file = |text: &str, is_executable| Output { contents: text.into(), is_executable };
    let expected = [("new/a b".into(), file("text", false)), ("nothing".into(), file("", true))];
    assert_eq!(outcome.outputs, expected.into());
    assert!(Duration::ZERO < outcome.run_time && outcome.run_time <= outcome.wait_time);
}

#[test]
fn only_a_run_that_went_well_is_reused() {
    let server = Server::start();
    let client = client(&server.url(), &[]);
    let twice = |action: &Action| [(); 2].map(|()| client.execute(action).unwrap());
    let action = shell("head -c 16 /dev/urandom >out");
    let [first, second] = twice(&action);
    assert!(!first.was_cached && second.was_cached && first.outputs == second.outputs);
    let [first, second] = twice(&Action { is_uncached: true, ..action });
    assert!(!second.was_cached && first.outputs != second.outputs);
    let [first, second] = twice(&shell("head -c 16 /dev/urandom >&2; exit 3"));
    assert!(second.exit_code == 3 && !second.was_cached && first.stderr != second.stderr);
}

#[test]
fn a_large_file_travels_once() {
    let (server, sandbox, contents) = (Server::start(), Sandbox::default(), noise(LARGE));
    let client = client(&server.url(), &[]);
    let path = sandbox.write("large", &contents);
    let mut action = copy(Blob::file(&path, Digest::of_file(&path).unwrap()));
    action.inputs.insert("twin".into(), action.inputs["in"].clone());
    assert!(output(client.execute(&action)) == contents);
    let about_once = LARGE as u64..LARGE as u64 + 5000;
    assert!(about_once.contains(&client.traffic().received));

    std::fs::remove_file(path).unwrap();
    action.arguments[2] = "wc -c <twin >out".into();
    assert_eq!(output(client.execute(&action)), format!("{LARGE}\n").as_bytes());
    assert!(about_once.contains(&client.traffic().sent), "{:?}", client.traffic());
}

#[test]
fn a_file_that_changed_or_went_is_not_sent() {
    let (server, sandbox) = (Server::start(), Sandbox::default());
    let client = client(&server.url(), &[]);
    for size in [10, LARGE] {
        let digest = Digest::of(&noise(size));
        let send = |path| client.execute(&copy(Blob::file(path, digest)));
        assert_fails(send(sandbox.write("other", noise(size))), ErrorKind::Request, "has changed");
        assert_fails(send(sandbox.write("short", "")), ErrorKind::Request, "has changed");
        assert_fails(send(sandbox.path("gone")), ErrorKind::Request, "gone': No such file");
        assert_eq!(client.download(&[digest]).unwrap(), None);
    }
}

#[test]
fn bad_paths_are_refused_before_anything_connects() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let client = client(&proxy.url(), &[]);
    let refuses = |action, text| assert_fails(client.execute(&action), ErrorKind::Request, text);
    let with_input = |path: &str| {
        let mut action = copy(Blob::bytes(""));
        action.inputs.insert(path.into(), action.inputs["in"].clone());
        action
    };
    for path in ["", "/a", "a/", "a//b", "./a", "a/../b", "a\0"] {
        refuses(Action { outputs: [path.into()].into(), ..shell("") }, "not a plain relative path");
        refuses(with_input(path), "not a plain relative path");
    }
    refuses(with_input("in/inner"), "clashes");
    refuses(Action { working_dir: "in".into(), ..with_input("other") }, "clashes");
    assert_eq!((proxy.connections(), client.traffic()), (0, Traffic::default()));
}

#[test]
fn threads_share_one_connection() {
    let server = Server::start();
    let proxy = Proxy::start(server.port());
    let client = &client(&proxy.url(), &[]);
    thread::scope(|scope| {
        for text in ["a", "b", "c", "d", "e", "f"] {
            scope.spawn(move || {
                assert_eq!(output(client.execute(&copy(Blob::bytes(text)))), text.as_bytes())
            });
        }
    });
    assert_eq!(proxy.connections(), 1);
}

#[test]
fn a_running_action_outlasts_the_limits_on_silence_and_queueing() {
    let server = Server::start();
    let client = client(&server.url(), &[("TIMEOUT", "4"), ("QUEUE_TIMEOUT", "4")]);
    assert_eq!(output(client.execute(&Slow::new(5).action)), b"done");
}

#[test]
fn an_action_that_takes_too_long_is_stopped() {
    let (server, slow) = (Server::start(), Slow::new(600));
    let client = client(&server.url(), &[("RUN_TIMEOUT", "1")]);
    assert_fails(client.execute(&slow.action), ErrorKind::Request, "did not end in 1 s");
    slow.wait_until_running(false);
}

#[test]
fn a_signal_stops_the_action_and_then_reaches_its_own_handler() {
    let (server, slow, was_handled) =
        (Server::start(), Slow::new(600), Arc::<AtomicBool>::default());
    signal_hook::flag::register(libc::SIGTERM, was_handled.clone()).unwrap();
    let client = client(&server.url(), &[]);
    thread::scope(|scope| {
        scope.spawn(|| {
            slow.wait_until_running(true);
            signal_hook::low_level::raise(libc::SIGTERM).unwrap();
        });
        assert_fails(client.execute_until_signal(&slow.action), ErrorKind::Interrupted, "");
    });
    assert!(was_handled.load(Ordering::SeqCst));
    slow.wait_until_running(false);
}

#[test]
fn an_output_may_be_a_folder_or_only_a_digest() {
    let server = Server::start();
    let mut action = shell("echo a >out; mkdir -p d/deeper; echo b >d/any; echo c >d/deeper/c");
    action.hashed_outputs.insert("out".into());
    action.output_folders.insert("d".into());
    let outcome = client(&server.url(), &[]).execute(&action).unwrap();
    assert_eq!(outcome.digests, [("out".into(), Digest::of(b"a\n"))].into());
    let files = outcome.outputs.iter().map(|(path, file)| (&**path, &*file.contents));
    assert_eq!(Vec::from_iter(files), [("d/any", &b"b\n"[..])]);
}
