//! Reading the variables. No test here makes a client, so none connects.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use offcc_remote::{Mode, RemoteConfig};

use crate::settings;

const URL: &str = "grpc://127.0.0.1:1";

#[test]
fn nothing_is_read_without_a_server() {
    assert!(settings("", &[("MODE", "nonsense")]).unwrap().is_none());
}

#[test]
fn each_variable_has_a_default_and_an_effect() {
    let summary = |variables| {
        let it = settings(URL, variables).unwrap().unwrap();
        (it.mode, it.instance, it.jobs, it.force, it.timeout)
    };
    assert_eq!(summary(&[]), (Mode::Execute, "".into(), 64, false, Duration::from_secs(10)));
    let all =
        [("MODE", "read"), ("INSTANCE", "a"), ("JOBS", "3"), ("FORCE", "on"), ("TIMEOUT", "0.5")];
    assert_eq!(summary(&all), (Mode::Read, "a".into(), 3, true, Duration::from_millis(500)));
}

#[test]
fn a_bad_value_names_its_variable_and_no_secret() {
    for url in [
        "hunter2",
        "https://hunter2.invalid",
        "grpc://",
        "grpc://host.invalid:hunter2",
        "grpc://host.invalid:99999",
        "grpc://host.invalid/hunter2",
        "grpc://host.invalid?key=hunter2",
        "grpcs://me:hunter2@host.invalid",
    ] {
        let error = format!("{:#}", settings(url, &[]).unwrap_err());
        assert!(error.contains("OFFCC_REMOTE") && !error.contains("hunter2"), "{error}");
    }
    for (name, value) in [
        ("MODE", "write"),
        ("JOBS", "0"),
        ("FORCE", "maybe"),
        ("TIMEOUT", "0"),
        ("QUEUE_TIMEOUT", "NaN"),
        ("RUN_TIMEOUT", "1e300"),
        ("INSTANCE", "a/blobs"),
        ("PLATFORM", "linux"),
        ("HEADERS", "hunter2"),
        ("HEADERS", "Bearer hunter2=="),
        ("HEADERS", "a=hunter2\x01"),
        ("KEY", "-----BEGIN hunter2"),
        ("CERT", "without-a-key.pem"),
        ("CA", "without-tls.pem"),
    ] {
        let error = format!("{:#}", settings(URL, &[(name, value)]).unwrap_err());
        assert!(
            error.contains(&format!("OFFCC_REMOTE_{name}")) && !error.contains("hunter2"),
            "{error}"
        );
    }
    let error = RemoteConfig::from_variables(|_| Some(OsString::from_vec(vec![0xff]))).unwrap_err();
    assert_eq!(error.to_string(), "OFFCC_REMOTE is not UTF-8");
}

#[test]
fn headers_travel_in_clear_text_only_on_loopback() {
    let with_secret = |url| settings(url, &[("HEADERS", "x-key=hunter2")]);
    for url in [URL, "grpc://localhost:1", "grpc://[::1]:1", "grpcs://host.invalid"] {
        assert!(!format!("{:?}", with_secret(url).unwrap()).contains("hunter2"));
    }
    for url in [
        "grpc://192.0.2.1:1",
        "grpc://[2001:db8::1]:1",
        "grpc://localhost.invalid:1",
        "grpc://127.0.0.1.invalid:1",
    ] {
        assert!(with_secret(url).unwrap_err().to_string().contains("clear text"), "{url}");
        assert!(settings(url, &[]).is_ok());
    }
}
