//! `offcc cache stats`.

use offcc_cache::{Cache, Counts, Stats};
use offcc_cluster::{Event, Usage};
use serde_json::{Map, Value, json};

use crate::console::size;

fn total(stats: &Stats) -> Counts {
    let mut total = Counts::default();
    stats.kinds.values().for_each(|counts| total.add(counts));
    total
}

fn seconds_saved(counts: &Counts) -> f64 {
    counts.milliseconds_saved as f64 / 1000.0
}

pub(super) fn table(cache: &Cache) -> String {
    let (stats, (bytes, results), config) = (cache.stats(), cache.measure(), cache.config());
    let (folder, used, limit) = (config.folder.display(), size(bytes), size(config.size_limit));
    let mut text = format!("Folder: {folder}\nSize:   {used} of {limit}, in {results} results\n\n");
    text += &format!(
        "{:16} {:>9} {:>9} {:>9} {:>12}\n",
        "Job", "Hits", "Misses", "Uncached", "Time saved"
    );
    let kinds = stats.kinds.iter().map(|(kind, counts)| (kind.as_str(), *counts));
    for (kind, counts) in kinds.chain([("total", total(&stats))]) {
        let (Counts { hits, misses, uncached, .. }, saved) = (counts, seconds_saved(&counts));
        text += &format!("{kind:16} {hits:9} {misses:9} {uncached:9} {saved:10.1} s\n");
    }
    if !stats.reasons.is_empty() {
        text += "\nWhy jobs were not cached:\n";
        text.extend(stats.reasons.iter().map(|(reason, count)| format!("{count:7}  {reason}\n")));
    }
    text + &remote_table(&Usage::of(cache))
}

fn remote_table(Usage { kinds, traffic }: &Usage) -> String {
    if kinds.is_empty() && traffic.sent == 0 {
        return String::new();
    }
    let row = |kind: &str, cells: [String; 4]| {
        format!("{kind:16}{}\n", String::from_iter(cells.map(|cell| format!(" {cell:>9}"))))
    };
    let header = ["Executed", "Fetched", "Published", "Fell back"].map(String::from);
    let mut text = format!("\n{}", row("With the server", header));
    text.extend(kinds.iter().map(|(kind, counts)| row(kind, counts.map(|it| it.to_string()))));
    text + &format!("Sent {}, received {}\n", size(traffic.sent), size(traffic.received))
}

fn remote_json(Usage { kinds, traffic }: Usage) -> Value {
    let describe =
        |counts: [u64; 4]| Value::from_iter(Event::ALL.map(Event::name).into_iter().zip(counts));
    let kinds = Value::from_iter(kinds.into_iter().map(|(kind, counts)| (kind, describe(counts))));
    json!({"kinds": kinds, "bytes_sent": traffic.sent, "bytes_received": traffic.received})
}

pub(super) fn json(cache: &Cache) -> String {
    let (stats, (bytes, results), config) = (cache.stats(), cache.measure(), cache.config());
    let describe = |counts: &Counts| {
        let Counts { hits, misses, uncached, .. } = counts;
        json!({"hits": hits, "misses": misses, "uncached": uncached, "seconds_saved": seconds_saved(counts)})
    };
    let kinds: Map<_, _> =
        stats.kinds.iter().map(|(kind, it)| (kind.clone(), describe(it))).collect();
    let all: Value = json!({
        "folder": config.folder.to_string_lossy(),
        "size": bytes,
        "size_limit": config.size_limit,
        "results": results,
        "total": describe(&total(&stats)),
        "kinds": kinds,
        "uncached_reasons": stats.reasons,
        "remote": remote_json(Usage::of(cache)),
    });
    format!("{all:#}\n")
}
