//! Target IDs: a processor and the features that code for it depends on.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use crate::InvalidId;

/// A processor with features turned on or off, such as `gfx90a:sramecc+:xnack-`, or just `sm_90`.
///
/// Any processor and feature name is accepted, and so is the empty ID of a CPU target. Features
/// print sorted by name.
///
/// ```
/// use offcc_formats::TargetId;
///
/// let (any, on): (TargetId, TargetId) = ("gfx90a".parse()?, "gfx90a:xnack+".parse()?);
/// assert!(any.serves(&on) && !on.serves(&any));
/// # Ok::<(), offcc_formats::InvalidId>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TargetId {
    processor: String,
    features: BTreeMap<String, bool>,
}

impl TargetId {
    /// The part before the features.
    pub fn processor(&self) -> &str {
        &self.processor
    }

    /// Each feature named, and whether it is on.
    pub fn features(&self) -> impl Iterator<Item = (&str, bool)> {
        self.features.iter().map(|(name, &on)| (name.as_str(), on))
    }

    /// Whether code built for this ID meets `request`: the processor is the same, and each feature
    /// that the code depends on is set the same way there.
    pub fn serves(&self, request: &Self) -> bool {
        self.processor == request.processor && self.features_hold_in(request)
    }

    /// Whether the two may not share a bundle: for one processor, all entries name the same
    /// features, or a runtime could not choose between them.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.processor == other.processor && !self.features.keys().eq(other.features.keys())
    }

    /// Whether `feature` is on, if the ID names it.
    pub(crate) fn feature(&self, feature: &str) -> Option<bool> {
        self.features.get(feature).copied()
    }

    fn features_hold_in(&self, request: &Self) -> bool {
        self.features.iter().all(|(name, on)| request.features.get(name) == Some(on))
    }
}

impl FromStr for TargetId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let invalid = |why| InvalidId(format!("invalid target ID '{text}': {why}"));
        let mut parts = text.split(':');
        let processor = parts.next().unwrap_or_default().to_owned();
        let mut features = BTreeMap::new();
        for part in parts {
            let name = part.strip_suffix(['+', '-']).filter(|name| !name.is_empty());
            let name = name.ok_or_else(|| invalid("a feature is a name and then '+' or '-'"))?;
            if features.insert(name.to_owned(), part.ends_with('+')).is_some() {
                return Err(invalid("a feature is repeated"));
            }
        }
        Ok(Self { processor, features })
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.processor)?;
        self.features()
            .try_for_each(|(name, on)| write!(f, ":{name}{}", if on { '+' } else { '-' }))
    }
}
