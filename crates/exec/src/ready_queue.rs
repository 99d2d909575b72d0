//! Which jobs are ready, and which of them starts first.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use offcc_job::Plan;

use crate::destination::FileIdentity;
use crate::files::Files;

/// Starting the longest chain first would run every source's front end before any later step, and
/// keep all their temporaries at once. So a long plan runs in batches of this many jobs, and a
/// later batch gets only the slots that earlier ones cannot use.
const BATCH_SIZE: usize = 512;

pub(crate) struct ReadyQueue {
    dependents: Vec<Vec<usize>>,
    unmet_dependencies: Vec<usize>,
    /// For each job, the cost of the critical path that starts with it.
    remaining_cost: Vec<u64>,
    /// For each job, the producer of its late input.
    late_producers: Vec<Option<usize>>,
    is_done: Vec<bool>,
    ready: BinaryHeap<Rank>,
    /// No job from this position on starts.
    end: usize,
}

/// The greatest starts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    batch: Reverse<usize>,
    remaining_cost: u64,
    job: Reverse<usize>,
}

impl ReadyQueue {
    pub(crate) fn new(plan: &Plan, files: &Files) -> Self {
        let count = plan.jobs().len();
        let mut queue = Self {
            dependents: vec![Vec::new(); count],
            unmet_dependencies: vec![0; count],
            remaining_cost: vec![0; count],
            late_producers: vec![None; count],
            is_done: vec![false; count],
            ready: BinaryHeap::new(),
            end: count,
        };
        queue.link_jobs(plan, files);
        for (index, job) in plan.jobs().iter().enumerate().rev() {
            let after =
                queue.dependents[index].iter().map(|&next| queue.remaining_cost[next]).max();
            queue.remaining_cost[index] = job.cost.saturating_add(after.unwrap_or(0));
            queue.push_if_ready(index);
        }
        queue
    }

    pub(crate) fn ready_count(&self) -> usize {
        self.ready.len()
    }

    pub(crate) fn take_ready(&mut self) -> Option<usize> {
        self.ready.pop().map(|rank| rank.job.0)
    }

    pub(crate) fn lacks_late_input(&self, job: usize) -> bool {
        self.late_producers[job].is_some_and(|producer| !self.is_done[producer])
    }

    /// Makes a job that was taken ready again when its late input is written.
    pub(crate) fn wait_for_late_input(&mut self, job: usize) {
        self.link(self.late_producers[job], job);
    }

    pub(crate) fn mark_done(&mut self, job: usize) {
        self.is_done[job] = true;
        for dependent in std::mem::take(&mut self.dependents[job]) {
            self.unmet_dependencies[dependent] -= 1;
            self.push_if_ready(dependent);
        }
    }

    pub(crate) fn cancel_from(&mut self, job: usize) {
        self.end = self.end.min(job);
        self.ready.retain(|rank| rank.job.0 < job);
    }

    /// Also for a job that was taken, and is to be taken again.
    pub(crate) fn push_if_ready(&mut self, job: usize) {
        if self.unmet_dependencies[job] == 0 && job < self.end {
            let (batch, remaining_cost) = (Reverse(job / BATCH_SIZE), self.remaining_cost[job]);
            self.ready.push(Rank { batch, remaining_cost, job: Reverse(job) });
        }
    }

    /// A job waits for the producers of its inputs. Where several artifacts are one file, its
    /// writers and readers also keep their plan order. So do all jobs that may write other files.
    fn link_jobs(&mut self, plan: &Plan, files: &Files) {
        // The file's latest writer, then the jobs that have read it since.
        let mut users: HashMap<&FileIdentity, Vec<usize>> = HashMap::new();
        let (mut side_writer, mut checks) = (None, Vec::new());
        for (index, job) in plan.jobs().iter().enumerate() {
            if job.policy.may_write_side_files {
                self.link(side_writer.replace(index), index);
            }
            for id in job.inputs() {
                match files.identity(id).and_then(|file| users.get_mut(file)) {
                    Some(users) => {
                        self.link([users[0]], index);
                        users.push(index);
                    }
                    None if job.late_input == Some(id) => {
                        self.late_producers[index] = plan.producer(id);
                    }
                    None => self.link(plan.producer(id), index),
                }
            }
            if job.outputs().is_empty() && plan.fails_in_order {
                checks.push(index);
            }
            for file in job.outputs().into_iter().filter_map(|id| files.identity(id)) {
                self.link(checks.iter().copied(), index);
                self.link(users.insert(file, vec![index]).unwrap_or_default(), index);
            }
        }
    }

    fn link(&mut self, dependencies: impl IntoIterator<Item = usize>, job: usize) {
        for dependency in dependencies.into_iter().filter(|&dependency| dependency != job) {
            self.dependents[dependency].push(job);
            self.unmet_dependencies[job] += 1;
        }
    }
}
