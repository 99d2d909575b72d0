//! Decides from earlier compiles whether a preamble is worth building.

use std::collections::BTreeSet;

use borsh::{BorshDeserialize, BorshSerialize};
use offcc_cache::{Cache, Condition, Digest};

/// A preamble costs about this many parses to build, and has paid for itself after as many uses.
const USES_TO_PAY: u32 = 3;
/// The wait for a preamble grows fourfold at each setback, this many times at most.
const MOST_SETBACKS: u64 = 4;

/// How often a prefix has been parsed since its headers last changed.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(super) struct ParseHistory {
    parses: u64,
    total_bytes: u64,
    /// The user's headers in the prefix. An edit to one of them starts the count again.
    headers: Vec<Condition>,
    /// Up to two of the sources that parsed it.
    sources: BTreeSet<[u8; 32]>,
}

impl ParseHistory {
    pub(super) fn recall(cache: &mut Cache, key: Digest) -> Option<Self> {
        let history: Self = cache.recall(key)?;
        history.headers.iter().all(|header| cache.holds(header)).then_some(history)
    }

    pub(super) fn record_parse(
        cache: &mut Cache,
        key: Digest,
        source: Digest,
        total_bytes: u64,
        headers: Vec<Condition>,
    ) {
        let Self { parses, mut sources, .. } = Self::recall(cache, key).unwrap_or_default();
        if sources.len() < 2 {
            sources.insert(source.0);
        }
        cache.remember(key, &Self { parses: parses + 1, total_bytes, headers, sources });
    }

    pub(super) fn forget(cache: &Cache, key: Digest) {
        // An empty record does not parse as a `ParseHistory`, so it counts as none.
        cache.remember(key, &());
    }

    /// Whether the parsing that a preamble would have saved adds up to the size of its headers.
    /// A stored preamble already saves `covered` bytes. Each setback multiplies the threshold by four.
    pub(super) fn justifies_build(&self, covered: u64, setbacks: u64) -> bool {
        let avoidable = self.parses * self.total_bytes.saturating_sub(covered);
        avoidable >= self.total_bytes << (2 * setbacks.min(MOST_SETBACKS))
    }

    pub(super) fn has_source_other_than(&self, source: Digest) -> bool {
        self.sources.iter().any(|other| *other != source.0)
    }
}

/// How often a prefix's preamble went out of date before it had paid for itself.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(super) struct Payback {
    /// In a row, counting the latest build.
    unpaid_builds: u64,
    uses: u32,
}

impl Payback {
    /// One early edit to a header is forgiven.
    pub(super) fn setbacks(cache: &Cache, key: Digest) -> u64 {
        cache.recall::<Self>(key).map_or(0, |payback| payback.unpaid_builds.saturating_sub(1))
    }

    pub(super) fn record_build(cache: &Cache, key: Digest) {
        let earlier = cache.recall::<Self>(key).unwrap_or_default().unpaid_builds;
        cache.remember(key, &Self { unpaid_builds: earlier + 1, uses: 0 });
    }

    pub(super) fn record_use(cache: &Cache, key: Digest) {
        if let Some(mut payback) = cache.recall::<Self>(key).filter(|it| it.unpaid_builds > 0) {
            payback.uses += 1;
            if payback.uses >= USES_TO_PAY {
                payback.unpaid_builds = 0;
            }
            cache.remember(key, &payback);
        }
    }
}
