//! A `v2` folder from before blobs were compressed, and before entries had their folders' stamps.

use std::path::Path;
use std::process::{Command, Output};
use std::time::Duration;
use std::{env, fs};

use offcc_cache::{Cache, CacheConfig, Digest, Task};

/// Written by offcc 0.1.0, with `store` below.
const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/v2");
const ENTRY: &str = "8e/36de394806a648fd4589abe0fa72a00c86eb6f98e033752bfb51cdf9f170be.0";
/// A digest of all that this release sent to a server for that result.
const RELEASED_PARCEL: &str = "b64887230be0d5e9ac8ad06834b94cb45f1bb7ec61b11050a614d4cad33275cf";

fn open(folder: &Path) -> Cache {
    let mut config = CacheConfig::from_environment("/project".into(), None).unwrap().unwrap();
    (config.folder, config.is_read_only) = (folder.into(), false);
    Cache::new(config)
}

fn task(private: &Path) -> Task {
    let (words, outputs) = (vec!["tool".into()], vec![private.join("out")]);
    Task { words, outputs, ..Task::new("ptxas", private, Vec::new()) }
}

fn text() -> String {
    "An output that is worth compressing.\n".repeat(120)
}

fn store(cache: &mut Cache, task: &Task) {
    fs::write(&task.outputs[0], text()).unwrap();
    let paths = ["/usr", "/usr/offcc-absent/a.h"].map(Path::new);
    let mut observations = cache.observe_probes(task, paths.into_iter());
    observations.add(&cache.observe_links(task, paths.into_iter()));
    let output = Output { status: Default::default(), stdout: vec![], stderr: b"note".into() };
    cache.store_result(task, &output, &observations, Duration::from_secs(1), false);
}

fn parcel(cache: &mut Cache, task: &Task) -> String {
    let result = cache.pack(task).unwrap();
    Digest::of_value(&(result.name, result.entry, result.outputs)).to_string()
}

#[test]
fn a_released_folder_hits_and_keeps_its_counts() {
    let root = tempfile::tempdir().unwrap();
    assert!(
        Command::new("cp").arg("-r").arg(RELEASED).arg(root.path()).status().unwrap().success()
    );
    let (mut cache, task) = (open(root.path()), task(&root.path().join("private")));
    fs::create_dir(&task.private).unwrap();
    let entry = cache.find(&task).unwrap();
    assert_eq!(cache.replay(&task, &entry).unwrap().stderr, b"note");
    assert_eq!(fs::read_to_string(&task.outputs[0]).unwrap(), text());
    assert_eq!(parcel(&mut cache, &task), RELEASED_PARCEL);
    cache.count_hit(task.kind, entry.time());
    drop(cache);

    // The hit has rewritten the entry with stamps.
    let stamps = |root: &Path| fs::read(root.join(ENTRY)).unwrap()[32..36] == [0xff; 4];
    assert!(stamps(&root.path().join("v2")) && !stamps(RELEASED.as_ref()));
    let mut cache = open(root.path());
    assert!(cache.find(&task).is_ok());
    let counts = cache.stats().kinds["ptxas"];
    assert_eq!((counts.hits, counts.misses), (1, 1));
    cache.zero_stats().unwrap();
    assert!(cache.stats().kinds.is_empty());
}

#[test]
fn a_server_gets_what_the_release_sent() {
    let root = tempfile::tempdir().unwrap();
    let (mut cache, task) = (open(&root.path().join("cache")), task(root.path()));
    store(&mut cache, &task);
    assert_eq!(parcel(&mut cache, &task), RELEASED_PARCEL);
}

#[test]
fn a_read_only_cache_uses_a_servers_result_and_neither_keeps_nor_publishes_it() {
    let root = tempfile::tempdir().unwrap();
    let (mut writer, task) = (open(&root.path().join("writer")), task(root.path()));
    store(&mut writer, &task);
    let shared = writer.pack(&task).unwrap();
    fs::remove_file(&task.outputs[0]).unwrap();

    let mut config = writer.config().clone();
    (config.folder, config.is_read_only) = (root.path().join("reader"), true);
    let mut reader = Cache::new(config);
    reader.unpack(&task, shared.name, &shared.entry, || Some(shared.outputs)).unwrap();
    let entry = reader.find(&task).unwrap();
    reader.replay(&task, &entry).unwrap();
    assert_eq!(fs::read_to_string(&task.outputs[0]).unwrap(), text());
    assert!(reader.pack(&task).is_none());
    reader.count_hit(task.kind, entry.time());
    drop(reader);
    assert!(!root.path().join("reader").exists());
}
