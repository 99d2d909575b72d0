//! Calls `Execute` and follows the operation to its end, with `WaitExecution` if the stream breaks.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tonic::{Code, Status};

use crate::connection::{Connection, with_timeout};
use crate::retry::Backoff;
use crate::{Result, proto};

const CANCEL_TIME: Duration = Duration::from_millis(300);

/// How an execution ended. An error here concerns this execution and not the connection, so another
/// attempt may succeed.
pub(crate) type ExecutionResult = Result<proto::ExecuteResponse, Status>;

pub(crate) struct Operation<'a> {
    connection: &'a Connection,
    /// Empty unless the server has named an operation that has not ended.
    name: String,
    queued_since: Option<Instant>,
    /// Set to whether a worker has the action, or has finished it.
    has_started: &'a Cell<bool>,
}

impl<'a> Operation<'a> {
    pub(crate) fn new(connection: &'a Connection, has_started: &'a Cell<bool>) -> Self {
        Self { connection, name: String::new(), queued_since: None, has_started }
    }

    pub(crate) async fn run(&mut self, request: &proto::ExecuteRequest) -> Result<ExecutionResult> {
        let connection = self.connection;
        let mut backoff = Backoff::new(connection.config.timeout);
        // The action counts as queued until an update says otherwise.
        self.queued_since = Some(Instant::now());
        self.has_started.set(false);
        loop {
            let mut was_updated = false;
            let failure = match self.follow(request, &mut was_updated).await {
                Ok(result) => {
                    self.name.clear();
                    return Ok(result);
                }
                Err(failure) => failure,
            };
            // The server has lost the operation or an input, or does not implement `WaitExecution`.
            let is_lost = matches!(failure.code(), Code::NotFound | Code::FailedPrecondition);
            if is_lost || failure.code() == Code::Unimplemented && !self.name.is_empty() {
                self.name.clear();
                return Ok(Err(match failure.code() {
                    Code::FailedPrecondition => failure,
                    _ => Status::unavailable(failure.message()),
                }));
            }
            // Proxies routinely close long streams, so only consecutive failures count as retries.
            if was_updated && !self.name.is_empty() {
                backoff = Backoff::new(connection.config.timeout);
            }
            let give_up = |status| connection.error("running a job", &status);
            backoff.pause_after(failure).await.map_err(give_up)?;
        }
    }

    /// Reads one stream of updates.
    async fn follow(
        &mut self,
        request: &proto::ExecuteRequest,
        was_updated: &mut bool,
    ) -> Result<ExecutionResult, Status> {
        let connection = self.connection;
        let mut updates = if self.name.is_empty() {
            self.wait(connection.open(proto::EXECUTE, request)).await?
        } else {
            let request = proto::OperationRequest { name: self.name.clone() };
            self.wait(connection.open(proto::WAIT_EXECUTION, &request)).await?
        };
        while let Some(update) = self.wait(updates.next::<proto::Operation>()).await? {
            if update.done {
                self.has_started.set(true);
                return Ok(result_of(update));
            }
            *was_updated = true;
            self.name = update.name;
            let metadata: Option<proto::ExecuteOperationMetadata> =
                update.metadata.and_then(|it| it.unpack("ExecuteOperationMetadata"));
            self.queued_since = match metadata.map(|it| it.stage) {
                // `buildbox-casd` reports no stage, and starts every action at once.
                Some(proto::EXECUTING | proto::COMPLETED) | None => None,
                Some(proto::QUEUED) => self.queued_since.or_else(|| Some(Instant::now())),
                // BuildBuddy may report `UNKNOWN` until a worker has the action.
                Some(_) => self.queued_since,
            };
            self.has_started.set(self.queued_since.is_none());
        }
        Err(Status::unavailable("the updates ended before the job"))
    }

    /// Waits for `update`. A running action may send none for a long time, so this calls
    /// `GetCapabilities` now and then to check that the server is up. HTTP/2 pings cannot do that:
    /// servers close connections that ping often.
    async fn wait<T>(&self, update: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
        let config = &self.connection.config;
        let server_is_gone = async {
            loop {
                sleep(config.timeout).await;
                if let Err(status) = self.connection.get_capabilities().await {
                    return status;
                }
            }
        };
        let queue_timed_out = async {
            match self.queued_since {
                Some(since) => sleep_until(since + config.queue_timeout).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            update = update => update,
            status = server_is_gone => Err(status),
            () = queue_timed_out => {
                let seconds = config.queue_timeout.as_secs_f64();
                Err(Status::deadline_exceeded(format!("no worker took it in {seconds} s")))
            }
        }
    }

    /// Calls `CancelOperation` to free the worker. A server without that call sees only the closed
    /// stream.
    pub(crate) async fn cancel(self) {
        if !self.name.is_empty() {
            let request = proto::OperationRequest { name: self.name };
            let call = self.connection.call_once::<()>(proto::CANCEL_OPERATION, &request, 0);
            let _ = with_timeout(CANCEL_TIME, call).await;
        }
    }
}

fn result_of(operation: proto::Operation) -> ExecutionResult {
    // The API forbids servers to use `Operation.error`, but some do.
    proto::Status::check(operation.error.as_ref())?;
    let response: proto::ExecuteResponse = (operation.response)
        .and_then(|response| response.unpack("ExecuteResponse"))
        .ok_or_else(no_result)?;
    proto::Status::check(response.status.as_ref())?;
    if response.result.is_some() { Ok(response) } else { Err(no_result()) }
}

fn no_result() -> Status {
    Status::data_loss("it ended without a result")
}
