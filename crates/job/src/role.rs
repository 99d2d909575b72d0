//! The sorts of job.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Asking Clang for the tools' settings.
    Settings,
    HostPass,
    DevicePass,
    Ptxas,
    Assembler,
    DeviceLink,
    /// Bundling, embedding, merging depfiles and the like.
    Packaging,
    /// A pass of the plain plan that checks earlier jobs, and so always runs.
    Verification,
}

impl Role {
    pub const ALL: [Self; 8] = [
        Self::Settings,
        Self::HostPass,
        Self::DevicePass,
        Self::Ptxas,
        Self::Assembler,
        Self::DeviceLink,
        Self::Packaging,
        Self::Verification,
    ];

    /// What statistics and reports call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Settings => "settings",
            Self::HostPass => "host pass",
            Self::DevicePass => "device pass",
            Self::Ptxas => "ptxas",
            Self::Assembler => "assembler",
            Self::DeviceLink => "device link",
            Self::Packaging => "packaging",
            Self::Verification => "verification",
        }
    }
}
