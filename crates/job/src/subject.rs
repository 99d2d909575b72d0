//! What a job does, for which target and to which source.

use std::fmt::{self, Display};

use borsh::{BorshDeserialize, BorshSerialize};

/// It displays as the job's label, such as `ptxas for sm_80 of a.cu`. Nothing parses that text.
#[derive(Clone, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub struct Subject {
    pub role: Role,
    /// A noun phrase that tells the job from the others for its target and source.
    pub step: String,
    pub target: Option<Target>,
    /// The name of the source as the user spelled it, or of a link's output.
    pub source: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub enum Target {
    Host,
    /// An architecture, or else a triple.
    Device(String),
}

/// The kind of job, by which statistics and traces group it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub enum Role {
    /// Asking the compiler's driver for the commands that it would run.
    Query,
    /// A preprocessor that runs as a program of its own.
    Preprocessor,
    HostPass,
    DevicePass,
    Ptxas,
    Assembler,
    DeviceLink,
    /// Bundling, embedding, merging depfiles and the like.
    Packaging,
    /// A pass of the plain plan that checks earlier jobs.
    Verification,
    /// The host link, a step of it, or the link wrapper that runs it.
    Link,
}

impl Subject {
    pub fn new(role: Role, step: impl Into<String>) -> Self {
        Self { role, step: step.into(), target: None, source: None }
    }

    pub fn for_device(self, target: impl Display) -> Self {
        Self { target: Some(Target::Device(target.to_string())), ..self }
    }

    pub fn of(self, source: impl Display) -> Self {
        Self { source: Some(source.to_string()), ..self }
    }

    pub fn is_pass(&self) -> bool {
        matches!(self.role, Role::HostPass | Role::DevicePass)
    }
}

impl Display for Subject {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.step)?;
        if let Some(target) = &self.target {
            write!(out, " for {target}")?;
        }
        if let Some(source) = &self.source {
            write!(out, " of {source}")?;
        }
        Ok(())
    }
}

impl Target {
    /// The short form, for tables and traces.
    pub fn name(&self) -> &str {
        match self {
            Self::Host => "host",
            Self::Device(name) => name,
        }
    }
}

impl Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => out.write_str("the host"),
            Self::Device(name) => out.write_str(name),
        }
    }
}

impl Role {
    /// Its name in statistics and traces. Users' scripts read these, so they do not change.
    pub fn name(self) -> &'static str {
        match self {
            Self::Query => "settings",
            Self::Preprocessor => "preprocessor",
            Self::HostPass => "host pass",
            Self::DevicePass => "device pass",
            Self::Ptxas => "ptxas",
            Self::Assembler => "assembler",
            Self::DeviceLink => "device link",
            Self::Packaging => "packaging",
            Self::Verification => "verification",
            Self::Link => "link",
        }
    }
}
