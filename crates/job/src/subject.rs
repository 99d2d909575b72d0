//! What a job works on, as its label says: `STEP[ for TARGET][ of SOURCE]`.

use crate::{Job, Role};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Subject<'a> {
    /// An architecture, a triple or `the host`.
    pub target: Option<&'a str>,
    pub source: Option<&'a str>,
}

impl Job {
    pub fn subject(&self) -> Subject<'_> {
        // A source's name may hold either word, so the first one counts.
        let (step, source) = match self.label.split_once(" of ") {
            Some((step, source)) => (step, Some(source)),
            None => (&*self.label, None),
        };
        let target = step.split_once(" for ").map(|(_, target)| target);
        if step.contains(" to ") { Subject::default() } else { Subject { target, source } }
    }

    pub fn is_pass(&self) -> bool {
        matches!(self.role, Some(Role::HostPass | Role::DevicePass))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_in_a_file_name_do_not_split_it() {
        for (label, target, source) in [
            (
                "ptxas for sm_80 of a of b for c to d.cu",
                Some("sm_80"),
                Some("a of b for c to d.cu"),
            ),
            ("fatbinary of a for b.cu", None, Some("a for b.cu")),
            ("device link for gfx90a:xnack+", Some("gfx90a:xnack+"), None),
            ("writing the dependencies to a for b of c.d", None, None),
        ] {
            let job = Job::new(label, "tool", Vec::new()).with_role(Role::Packaging);
            assert_eq!(job.subject(), Subject { target, source });
        }
    }
}
