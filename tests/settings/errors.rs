//! What a file may not hold, and that no message shows a secret.

use std::fs;
use std::os::unix::fs::symlink;

use offcc_testkit::{Finished, Sandbox};

use crate::{Shown, offcc, write_users};

#[test]
fn a_mistake_is_an_error_with_its_line() {
    let sandbox = Sandbox::default();
    let cases: [(&[u8], &str); 16] = [
        (b"cache-dir = 'c'", "unknown key 'cache-dir'; did you mean 'cache_dir'?"),
        (b"OFFCC_JOBS = 1", "unknown key 'OFFCC_JOBS'; did you mean 'jobs'?"),
        (b"zebra = 1\nant = 1", "unknown key 'zebra'; see"),
        (b"[remote]\nmode = 'read'", "invalid table in 'remote'"),
        (b"jobs = 0", "invalid value '0' in 'jobs'; expected a positive number"),
        (b"jobs = [1]", "invalid array in 'jobs'"),
        (b"cache_dir = false", "invalid boolean in 'cache_dir'"),
        (b"cache_size = 'big'", "invalid value 'big' in 'cache_size'"),
        (b"verify = 'no'", "invalid value 'no' in 'verify'; expected true or false"),
        (b"remote_timeout = -1.5", "invalid value '-1.5' in OFFCC_REMOTE_TIMEOUT"),
        (b"trace = \"a\\u0000\"", "'trace' holds a null character"),
        (b"trace = '\xff'", "the text is not UTF-8"),
        (b"base_dir = 'absent'", "'absent' in 'base_dir' is no folder"),
        (b"jobs = \"\\u001b\"", "invalid value '\\u{1b}'"),
        (b"plain = true", "duplicate key"),
        (b"preamble = off", "string values must be quoted"),
    ];
    for (line, message) in cases {
        let file = write_users(&sandbox, [b"\xef\xbb\xbfplain = false\r\n\r\n", line].concat());
        // A variable does not hide the mistake.
        Finished::of(offcc(&sandbox, "-c a.cu").env("OFFCC_JOBS", "1"))
            .fails_with(&format!("offcc: error: {}:3: {message}", file.display()));
    }
}

#[test]
fn a_project_may_set_only_these() {
    const ALLOWED: &str = "jobs ptxas_threads cache background preamble verify plain base_dir";
    let sandbox = Sandbox::default();
    for key in Shown::by(&mut offcc(&sandbox, "config")).keys() {
        sandbox.write("offcc.toml", format!("{key} = ''"));
        let finished = Finished::of(&mut offcc(&sandbox, "config"));
        match key {
            _ if ALLOWED.split(' ').any(|it| it == key) => finished.ok(),
            "remote_headers" => finished.fails_with("offcc.toml:1: 'remote_headers' is secret"),
            _ => {
                finished.fails_with(&format!("offcc.toml:1: a project's file may not set '{key}'"))
            }
        };
    }
}

#[test]
fn secrets_are_not_shown() {
    let sandbox = Sandbox::default();
    let mut config = offcc(&sandbox, "config");
    let shown = Shown::by(config.env("OFFCC_REMOTE_HEADERS", "authorization=hunter2"));
    assert_eq!(shown.row("remote_headers"), ["(hidden)", "OFFCC_REMOTE_HEADERS"]);

    let fails_discreetly = |finished: Finished| {
        let finished = finished.fails_with("offcc: error: ");
        assert!(!(finished.stdout() + &finished.stderr()).contains("hunter2"));
    };
    let misplaced = [("remote", "grpcs://me:hunter2@localhost"), ("remote_key", "----- hunter2")];
    for (key, value) in misplaced {
        let variable = format!("OFFCC_{}", key.to_uppercase());
        fails_discreetly(Finished::of(offcc(&sandbox, "config").env(variable, value)));
    }
    for (key, value) in misplaced.into_iter().chain([("remote_headers", "a=hunter2")]) {
        for end in ["'", ""] {
            write_users(&sandbox, format!("{key} = '{value}{end}"));
            fails_discreetly(Finished::of(&mut offcc(&sandbox, "config")));
        }
    }
}

#[test]
fn an_unreadable_file_stops_only_the_commands_that_use_settings() {
    let sandbox = Sandbox::default();
    for (target, cause) in [("/dev/zero", "it is not a regular file"), ("gone", "No such file")] {
        symlink(target, sandbox.path("offcc.toml")).unwrap();
        for line in ["-c a.cu", "cache stats", "doctor", "hipcc -c a.cu", "link-wrapper", "config"]
        {
            Finished::of(&mut offcc(&sandbox, line)).fails_with(&format!("offcc.toml': {cause}"));
        }
        for line in ["--help", "version", "config --help", "inspect --help"] {
            Finished::of(&mut offcc(&sandbox, line)).ok();
        }
        fs::remove_file(sandbox.path("offcc.toml")).unwrap();
    }
}
