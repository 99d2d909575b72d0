//! Entry IDs, in all the spellings that Clang's releases use.

use std::fmt;
use std::str::FromStr;

use crate::{InvalidId, TargetId};

/// Tell a target ID from a triple's environment, which may be in the same position. No environment
/// starts with one of these.
const PROCESSOR_PREFIXES: [&str; 4] = ["gfx", "sm_", "compute_", "amdgcnspirv"];

/// What an entry is for: `kind-arch-vendor-os-environment-target`.
///
/// It prints in the form that both LLVM 19 and 22 read correctly.
///
/// ```
/// use offcc_formats::bundle::EntryId;
///
/// for spelling in ["-gfx906", "--gfx906", "-unknown-gfx906"] {
///     let id: EntryId = format!("hip-amdgcn-amd-amdhsa{spelling}").parse()?;
///     assert_eq!(id.to_string(), "hip-amdgcn-amd-amdhsa--gfx906");
///     assert_eq!(id.triple(), "amdgcn-amd-amdhsa");
/// }
/// # Ok::<(), offcc_formats::InvalidId>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EntryId {
    /// `host`, `hip`, `hipv4` or `openmp`, if Clang wrote it.
    pub kind: String,
    /// The processor and its features; empty for a CPU.
    pub target: TargetId,
    triple: [String; 4],
}

impl EntryId {
    /// The target triple, without an empty or `unknown` environment.
    pub fn triple(&self) -> String {
        let parts = if self.triple[3] == "unknown" { &self.triple[..3] } else { &self.triple };
        parts.join("-").trim_end_matches('-').to_owned()
    }

    /// Whether this is the host's entry.
    pub fn is_host(&self) -> bool {
        self.kind == "host"
    }

    /// Whether this is HIP code. `hip` and `hipv4` mean the same.
    pub fn is_hip(&self) -> bool {
        matches!(self.kind.as_str(), "hip" | "hipv4")
    }

    /// Whether the entry with this ID meets `request`. With `hip_is_openmp`, code of either kind
    /// serves the other.
    pub fn serves(&self, request: &Self, hip_is_openmp: bool) -> bool {
        let like_hip = |id: &Self| id.is_hip() || (hip_is_openmp && id.kind == "openmp");
        (self.kind == request.kind || (like_hip(self) && like_hip(request)))
            && self.triple() == request.triple()
            && self.target.serves(&request.target)
    }
}

impl FromStr for EntryId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let mut parts = text.splitn(5, '-');
        let [kind, arch, vendor, os, rest] = [(); 5].map(|()| parts.next().unwrap_or_default());
        if kind.is_empty() || arch.is_empty() || text.contains(char::is_control) {
            let expected = "expected KIND-TRIPLE or KIND-TRIPLE-TARGETID";
            return Err(InvalidId(format!("invalid bundle entry ID {text:?}: {expected}")));
        }
        let (environment, target) = match rest.split_once('-').unwrap_or((rest, "")) {
            _ if PROCESSOR_PREFIXES.iter().any(|prefix| rest.starts_with(prefix)) => ("", rest),
            // HIP runtimes compare this text, and expect no environment.
            ("unknown", target) if os == "amdhsa" => ("", target),
            other => other,
        };
        Ok(Self {
            kind: kind.to_owned(),
            target: without_stray_dash(target).parse()?,
            triple: [arch, vendor, os, environment].map(str::to_owned),
        })
    }
}

/// LLVM 19 stores a dash after a processor that it does not know.
fn without_stray_dash(target: &str) -> &str {
    match target.strip_suffix('-') {
        Some(rest) if !rest.contains(':') || rest.ends_with(['+', '-']) => rest,
        _ => target,
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}-{}", self.kind, self.triple.join("-"), self.target)
    }
}
