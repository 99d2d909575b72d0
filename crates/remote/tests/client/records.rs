//! The server as a shared cache.

use offcc_remote::{Digest, ErrorKind};
use offcc_testkit::Server;

use crate::{assert_fails, client, noise, record};

#[test]
fn another_client_reads_the_last_record_under_a_key() {
    let mut server = Server::start();
    let (writer, reader) = (client(&server.url(), &[]), client(&server.url(), &[]));
    assert_eq!(reader.get(b"key").unwrap(), None);
    writer.put(b"key", &record([("old", b"old")])).unwrap();
    // Together they are too large for one batch.
    let [one, two] = [(); 2].map(|()| noise(2_200_000));
    let entries = [("a", &*one), ("b/c d", &two), ("empty", b""), ("same", &one)];
    writer.put(b"key", &record(entries)).unwrap();
    writer.put(b"bare", &record([])).unwrap();

    server.restart();
    let (names, digests): (Vec<_>, Vec<_>) =
        reader.get(b"key").unwrap().unwrap().into_iter().unzip();
    assert_eq!(names, entries.map(|it| it.0));
    assert!(reader.download(&digests).unwrap().unwrap() == entries.map(|it| it.1));
    assert_eq!(reader.get(b"bare").unwrap(), Some([].into()));
    assert_eq!(reader.get(b"other").unwrap(), None);
    assert_fails(writer.put(b"key", &record([("../a", b"")])), ErrorKind::Request, "relative path");
}

#[test]
fn evicted_contents_are_a_miss_until_they_are_stored_again() {
    let server = Server::start();
    let client = client(&server.url(), &[]);
    let entries = record([("a", b"kept"), ("b", b"lost")]);
    let digests = [b"kept", b"lost"].map(|it| Digest::of(it));
    client.put(b"key", &entries).unwrap();
    assert_eq!(server.evict(|contents| contents == b"lost"), 1);
    assert_eq!(client.download(&digests).unwrap(), None);
    client.put(b"key", &entries).unwrap();
    assert_eq!(client.download(&digests).unwrap().unwrap(), [b"kept", b"lost"]);
}

#[test]
fn a_digest_is_sha256_and_parses_from_its_text() {
    let text = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad/3";
    assert_eq!(Digest::of(b"abc").to_string(), text);
    assert_eq!(text.parse::<Digest>().unwrap(), Digest::of(b"abc"));
    for bad in [&text[1..], &text[..64], &text.replace('b', "g"), &text.replace('/', "/-")] {
        assert_fails(bad.parse::<Digest>(), ErrorKind::Request, "not a digest");
    }
}
