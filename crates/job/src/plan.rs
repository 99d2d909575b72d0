//! The list of jobs and the artifacts that connect them.

use std::ffi::{OsStr, OsString};

use crate::{Artifact, ArtifactId, Command, Policy, Strategy, Subject};

/// One run of one program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    pub subject: Subject,
    pub command: Command,
    pub policy: Policy,
    pub strategy: Strategy,
    /// A guess at the running time in milliseconds. Only the order of the guesses matters.
    pub cost: u64,
    /// An input that the tool opens only after much of its work. A worker may start before that
    /// file is written, and holds the tool when it gets there.
    pub late_input: Option<ArtifactId>,
}

impl Job {
    /// A job that always runs, as its command says.
    pub fn new(subject: Subject, command: Command) -> Self {
        let (policy, strategy) = (Policy::default(), Strategy::Tool);
        Self { subject, command, policy, strategy, cost: 1, late_input: None }
    }

    pub fn with_cost(self, cost: u64) -> Self {
        Self { cost, ..self }
    }

    pub fn inputs(&self) -> Vec<ArtifactId> {
        self.command.inputs()
    }

    pub fn outputs(&self) -> Vec<ArtifactId> {
        self.command.outputs()
    }
}

/// Jobs in an order in which they could run one after another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    artifacts: Vec<Artifact>,
    producers: Vec<Option<usize>>,
    jobs: Vec<Job>,
    /// A failure waits for all earlier jobs, so it is the one that a serial run would meet first.
    /// And no output appears before the earlier jobs that write nothing, but only check, have passed.
    pub fails_in_order: bool,
}

impl Plan {
    pub fn add_artifact(&mut self, artifact: Artifact) -> ArtifactId {
        self.artifacts.push(artifact);
        self.producers.push(None);
        ArtifactId(self.artifacts.len() - 1)
    }

    /// Adds a temporary whose name ends like `hint`.
    pub fn add_temporary(&mut self, hint: impl AsRef<OsStr>) -> ArtifactId {
        let name = self.unique_name(hint.as_ref());
        self.add_artifact(Artifact::Temporary { name })
    }

    /// Adds a temporary that holds `contents` and whose name ends like `hint`.
    pub fn add_generated(&mut self, hint: impl AsRef<OsStr>, contents: Vec<u8>) -> ArtifactId {
        let name = self.unique_name(hint.as_ref());
        self.add_artifact(Artifact::Generated { name, contents })
    }

    /// Adds `suffix` to the name of a temporary, so that another can have its old name.
    pub fn extend_name(&mut self, id: ArtifactId, suffix: &str) {
        if let Artifact::Temporary { name } = &mut self.artifacts[id.0] {
            name.push(suffix);
        }
    }

    /// Appends a job.
    ///
    /// # Panics
    /// If the job reads an artifact that no earlier job wrote, or writes one that is not its to
    /// write. Both are planner bugs, and refusing them keeps every plan acyclic.
    pub fn add_job(&mut self, job: Job) {
        for input in job.inputs() {
            let available = !self.needs_producer(input) || self.producer(input).is_some();
            assert!(available, "{} reads {:?} too early", job.subject, self.artifact(input));
        }
        for output in job.outputs() {
            let earlier = self.producers[output.0].replace(self.jobs.len());
            let writable = self.needs_producer(output) && earlier.is_none();
            assert!(writable, "{} may not write {:?}", job.subject, self.artifact(output));
        }
        self.jobs.push(job);
    }

    pub fn jobs(&self) -> &[Job] {
        &self.jobs
    }

    pub fn artifacts(&self) -> &[Artifact] {
        &self.artifacts
    }

    pub fn artifact(&self, id: ArtifactId) -> &Artifact {
        &self.artifacts[id.0]
    }

    /// The position in [`Self::jobs`] of the job that writes `id`.
    pub fn producer(&self, id: ArtifactId) -> Option<usize> {
        self.producers[id.0]
    }

    fn needs_producer(&self, id: ArtifactId) -> bool {
        !matches!(
            self.artifact(id),
            Artifact::Input(_) | Artifact::Stdin | Artifact::Generated { .. }
        )
    }

    /// Tools split their arguments at commas and `=`, so the name keeps only plain characters.
    fn unique_name(&self, hint: &OsStr) -> OsString {
        const LONGEST_HINT: usize = 100;
        let hint = hint.as_encoded_bytes();
        let plain = |&byte: &u8| match byte {
            b'.' | b'-' | b'+' => char::from(byte),
            _ if byte.is_ascii_alphanumeric() => char::from(byte),
            _ => '_',
        };
        let tail: String =
            hint[hint.len().saturating_sub(LONGEST_HINT)..].iter().map(plain).collect();
        format!("{}-{tail}", self.artifacts.len()).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Arg, Role};

    fn job(arg: Arg) -> Job {
        Job::new(Subject::new(Role::Link, "the link"), Command::new("ld", vec![arg]))
    }

    #[test]
    fn temporaries_get_distinct_plain_names() {
        let mut plan = Plan::default();
        plan.add_temporary("a,b=c.cubin");
        plan.add_temporary("a,b=c.cubin");
        let names = ["0-a_b_c.cubin", "1-a_b_c.cubin"];
        assert_eq!(plan.artifacts(), names.map(|name| Artifact::Temporary { name: name.into() }));
    }

    #[test]
    #[should_panic(expected = "too early")]
    fn a_job_cannot_read_what_nothing_wrote() {
        let mut plan = Plan::default();
        let object = plan.add_temporary("a.o");
        plan.add_job(job(Arg::Reads(object)));
    }

    #[test]
    #[should_panic(expected = "may not write")]
    fn an_artifact_has_one_producer() {
        let mut plan = Plan::default();
        let object = plan.add_temporary("a.o");
        plan.add_job(job(Arg::Writes(object)));
        plan.add_job(job(Arg::Writes(object)));
    }
}
