//! Why one source did not use a preamble, and how long it waits before it tries again.

use std::fmt::{self, Display};

use borsh::{BorshDeserialize, BorshSerialize};
use offcc_cache::{Cache, Digest};

/// After a decline, this many compiles of the source skip the preamble. Each further decline in a
/// row multiplies that by the same number, up to `MOST_SKIPS`.
const FIRST_SKIPS: u32 = 4;
const MOST_SKIPS: u32 = 64;

/// Each displays as a clause, with the remedy if there is one.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) enum Decline {
    /// The pass failed, or stopped at a poisoned definition.
    Failed,
    /// With the symbol.
    UndefinedSymbol(String),
    SourceOffsets,
    SharedDeviceVariable,
    DynamicInitialiser,
    /// With the file and line.
    Warning(String),
    NumberedNames,
    SpecialFunction,
    OtherFiles,
    /// With the header.
    LaterHeader(String),
    Highlighting,
    Unchecked,
}

impl Display for Decline {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed => out.write_str(
                "the pass failed from it, as it does if it reaches a header's function that has \
                 'throw' or a call to the other side, or completes a class with an unused private \
                 field; include that header after the others",
            ),
            Self::UndefinedSymbol(symbol) => {
                write!(out, "'{symbol}' is undefined, which one plain compile has to confirm")
            }
            Self::SourceOffsets => {
                out.write_str("the bitcode records where its inline assembly is in the source")
            }
            Self::SharedDeviceVariable => {
                out.write_str("the source and a header's host code use the same device variable")
            }
            Self::DynamicInitialiser => out.write_str(
                "the source uses a header's dynamically initialised variable; make it constexpr",
            ),
            Self::Warning(place) => {
                write!(out, "the warning at {place} might read otherwise; fix it or turn it off")
            }
            Self::NumberedNames => {
                out.write_str("a symbol holds a number that a precompiled header would change")
            }
            Self::SpecialFunction => {
                out.write_str("the source uses a special function of <cmath>, such as std::beta")
            }
            Self::Highlighting => out.write_str(
                "a warning would lose its syntax highlighting; fix it, or use -fno-color-diagnostics",
            ),
            Self::Unchecked => out.write_str("the result could not be checked"),
            Self::OtherFiles => out.write_str("a file changed, or a read could not be followed"),
            Self::LaterHeader(path) => {
                write!(out, "'{path}' may need compiler state that is not saved; include it first")
            }
        }
    }
}

/// The latest declines of one preamble by one pass of one source.
#[derive(BorshSerialize, BorshDeserialize)]
pub(crate) struct Backoff {
    pub(crate) reason: Decline,
    skips_left: u32,
    /// How many skips the latest decline led to.
    skips: u32,
}

impl Backoff {
    /// `None` if the pass may try the preamble now.
    pub(crate) fn current(cache: &Cache, key: Digest) -> Option<Self> {
        cache.recall::<Self>(key).filter(|backoff| backoff.skips_left > 0)
    }

    pub(crate) fn record_skip(&mut self, cache: &Cache, key: Digest) {
        self.skips_left -= 1;
        cache.remember(key, self);
    }

    pub(crate) fn record_decline(cache: &Cache, key: Digest, reason: Decline) {
        let earlier = cache.recall::<Self>(key).map_or(1, |backoff| backoff.skips);
        let skips = (earlier * FIRST_SKIPS).min(MOST_SKIPS);
        cache.remember(key, &Self { reason, skips_left: skips, skips });
    }

    pub(crate) fn record_use(cache: &Cache, key: Digest) {
        if cache.recall::<Self>(key).is_some() {
            cache.remember(key, &());
        }
    }
}
