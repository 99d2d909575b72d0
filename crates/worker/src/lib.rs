//! Does one job by way of the cache. It knows no compiler: a job's policy and strategy say all.
//!
//! The driver [replays](replay()) a hit itself. For a miss it starts a worker process and sends it a
//! [`Request`]. The worker [serves](serve()) it by calling the job's [`Strategy`] until that has a result,
//! which it stores. `docs/cache.md` has the rules.

pub mod background;
mod os_strings;
mod protocol;
mod remote_layout;
mod remote_run;
mod replay;
mod resolved_job;
mod serve;
mod strategy;
mod verify;

pub use protocol::{RemoteReport, Reply, Request};
pub use remote_layout::{REMOTE_FOLDER, RemoteLayout, time_taken};
pub use remote_run::attempt_remotely;
pub use replay::{explain, replay, replay_all};
pub use resolved_job::ResolvedJob;
pub use serve::serve;
pub use strategy::{ChooseStrategy, Context, Done, LocalTool, Next, Strategy};
pub use verify::verify_outputs;
