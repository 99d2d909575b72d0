//! What a pass does about preambles, in words that `cache explain` and the trace show.

use std::fmt::{self, Display};

use offcc_cache::Cache;

use crate::pass::Pass;
use crate::preamble::{Backoff, Decline, Lookup, Preamble};

pub(crate) enum Choice {
    Use(Box<Preamble>),
    /// This source has just declined it.
    Declined(Box<Preamble>, Decline),
    /// It declined it lately, so trying again would probably waste time.
    Skipped(Box<Preamble>, Backoff),
    /// With the reason, as a clause.
    None(String),
}

impl Choice {
    pub(crate) fn of(cache: &Cache, pass: &Pass, lookup: Lookup) -> Self {
        let Some(preamble) = lookup.stored else { return Self::None(lookup.why_none) };
        match Backoff::current(cache, preamble.backoff_key(cache, pass)) {
            Some(backoff) => Self::Skipped(preamble, backoff),
            None => Self::Use(preamble),
        }
    }
}

impl Display for Choice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Use(preamble) => write!(out, "preamble: {}", preamble.extent()),
            Self::Declined(_, reason) => write!(out, "no preamble: {reason}"),
            Self::Skipped(_, backoff) => write!(out, "no preamble: lately, {}", backoff.reason),
            Self::None(reason) => write!(out, "no preamble: {reason}"),
        }
    }
}
