//! What a pass does about preambles, in words that `cache explain` and the trace show.

use std::fmt::{self, Display};

use crate::preamble::{Decline, Lookup, Preamble};

pub(crate) enum Choice {
    Use(Box<Preamble>),
    /// This source has just declined it.
    Declined(Box<Preamble>, Decline),
    /// With the reason, as a clause.
    None(String),
}

impl From<Lookup> for Choice {
    fn from(lookup: Lookup) -> Self {
        lookup.stored.map_or(Self::None(lookup.why_none), Self::Use)
    }
}

impl Display for Choice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Use(preamble) => write!(out, "preamble: {}", preamble.extent()),
            Self::Declined(_, reason) => write!(out, "no preamble: {reason}"),
            Self::None(reason) => write!(out, "no preamble: {reason}"),
        }
    }
}
