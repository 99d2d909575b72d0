//! How much the tests try: what fits into CI, or everything.

use std::env;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// The default, and what CI runs.
    Quick,
    /// More seeds, and both releases of Clang wherever a test can use either.
    Long,
}

impl Tier {
    /// The environment variable that chooses the tier. `cargo xtask test` sets it.
    pub const VARIABLE: &str = "OFFCC_TEST_TIER";

    pub fn current() -> Self {
        let Some(name) = env::var_os(Self::VARIABLE) else { return Self::Quick };
        let tier = [Self::Quick, Self::Long].into_iter().find(|tier| name == tier.name());
        tier.unwrap_or_else(|| panic!("{} is `quick` or `long`, not {name:?}", Self::VARIABLE))
    }

    /// The current tier, or the long one if `variable` is set. A seed that is given in `variable`
    /// then produces the same test case in both tiers.
    pub fn unless_set(variable: &str) -> Self {
        if env::var_os(variable).is_some() { Self::Long } else { Self::current() }
    }

    pub fn name(self) -> &'static str {
        self.pick("quick", "long")
    }

    /// The value that belongs to this tier.
    pub fn pick<T>(self, quick: T, long: T) -> T {
        match self {
            Self::Quick => quick,
            Self::Long => long,
        }
    }
}
