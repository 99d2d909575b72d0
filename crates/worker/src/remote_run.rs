//! Runs a job's whole command on a cluster, for a tool that reads only the files that it is given.

use offcc_cache::{Cache, Observations};
use offcc_cluster::{Cluster, RemoteAction, Tool, Turn, Workload};

use crate::{Context, Done, Next, RemoteLayout, time_taken};

/// `None` if the job is to run here. `prepare` makes the action, and says what it looked at for that.
pub fn attempt_remotely(
    context: &mut Context,
    workload: &Workload,
    prepare: impl FnOnce(&mut Cache, &RemoteLayout) -> Option<(RemoteAction, Observations)>,
) -> Option<Next> {
    let cluster = context.cluster?;
    let turn = cluster.turn(context.cache, *workload)?;
    Some(match execute(context, cluster, turn, prepare) {
        Some(done) => Next::Finish(done),
        None => {
            cluster.fall_back_to_local();
            Next::TryAgain
        }
    })
}

/// `None` if the cluster gave no result that can be used.
fn execute(
    context: &mut Context,
    cluster: &Cluster,
    mut turn: Turn,
    prepare: impl FnOnce(&mut Cache, &RemoteLayout) -> Option<(RemoteAction, Observations)>,
) -> Option<Done> {
    let (job, cache) = (context.job, &mut *context.cache);
    let layout = RemoteLayout::of(job)?;
    let (action, of_inputs) = prepare(cache, &layout)?;
    let tool = Tool::of(cache, &job.program, &job.private)?;
    let outcome = cluster.run(cache, &mut turn, &tool, action)?;
    let output = layout.deliver(cluster, &outcome)?;
    cluster.accept(context.task.kind, &outcome, turn);
    let (mut observations, time) = (tool.observations, time_taken(&outcome));
    observations.add(&of_inputs);
    Some(Done { output, observations, time, took_shortcut: true, is_portable: false })
}
