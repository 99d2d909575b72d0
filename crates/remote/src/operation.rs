//! Asks for one execution, and follows its operation to the end, over broken streams too.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tonic::{Code, Status};

use crate::connection::{Connection, within};
use crate::retry::Backoff;
use crate::{Result, proto};

const CANCEL_TIME: Duration = Duration::from_millis(300);

/// How an execution ended. Its failure is the action's, which another attempt may mend.
pub(crate) type Ending = Result<proto::ExecuteResponse, Status>;

pub(crate) struct Operation<'a> {
    connection: &'a Connection,
    /// Empty unless the server has named an operation that has not ended.
    name: String,
    queued_since: Option<Instant>,
}

impl<'a> Operation<'a> {
    pub(crate) fn new(connection: &'a Connection) -> Self {
        Self { connection, name: String::new(), queued_since: None }
    }

    pub(crate) async fn run(&mut self, request: &proto::ExecuteRequest) -> Result<Ending> {
        let connection = self.connection;
        let mut backoff = Backoff::new(connection.settings.timeout);
        // Until the server says otherwise.
        self.queued_since = Some(Instant::now());
        loop {
            let mut was_updated = false;
            let failure = match self.follow(request, &mut was_updated).await {
                Ok(ending) => {
                    self.name.clear();
                    return Ok(ending);
                }
                Err(failure) => failure,
            };
            // The server has lost the operation or an input, or cannot take up a stream again.
            let is_lost = matches!(failure.code(), Code::NotFound | Code::FailedPrecondition);
            if is_lost || failure.code() == Code::Unimplemented && !self.name.is_empty() {
                self.name.clear();
                return Ok(Err(match failure.code() {
                    Code::FailedPrecondition => failure,
                    _ => Status::unavailable(failure.message()),
                }));
            }
            // Proxies end long streams as a matter of course, so only failures in a row count.
            if was_updated && !self.name.is_empty() {
                backoff = Backoff::new(connection.settings.timeout);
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
    ) -> Result<Ending, Status> {
        let connection = self.connection;
        let mut updates = if self.name.is_empty() {
            self.wait(connection.open(proto::EXECUTE, request)).await?
        } else {
            let request = proto::OperationRequest { name: self.name.clone() };
            self.wait(connection.open(proto::WAIT_EXECUTION, &request)).await?
        };
        while let Some(update) = self.wait(updates.next::<proto::Operation>()).await? {
            if update.done {
                return Ok(ending(update));
            }
            *was_updated = true;
            self.name = update.name;
            let stage = update.metadata.and_then(|it| it.unpack("ExecuteOperationMetadata"));
            self.queued_since = match stage {
                Some(proto::ExecuteOperationMetadata { stage: proto::QUEUED }) => {
                    self.queued_since.or_else(|| Some(Instant::now()))
                }
                _ => None,
            };
        }
        Err(Status::unavailable("the updates ended before the job"))
    }

    /// A running action may say nothing for as long as it takes, so we ask from time to time if the
    /// server is still there. HTTP/2's pings will not do: servers hang up on frequent ones.
    async fn wait<T>(&self, update: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
        let settings = &self.connection.settings;
        let server_is_gone = async {
            loop {
                sleep(settings.timeout).await;
                if let Err(status) = self.connection.ask_capabilities().await {
                    return status;
                }
            }
        };
        let queue_deadline = self.queued_since.map(|since| since + settings.queue_timeout);
        tokio::select! {
            biased;
            update = update => update,
            status = server_is_gone => Err(status),
            () = sleep_until(queue_deadline.unwrap_or_else(Instant::now)), if queue_deadline.is_some() => {
                let seconds = settings.queue_timeout.as_secs_f64();
                Err(Status::deadline_exceeded(format!("no worker took it in {seconds} s")))
            }
        }
    }

    /// Frees the worker, if the server offers that. Otherwise the closed stream must tell it.
    pub(crate) async fn cancel(self) {
        if !self.name.is_empty() {
            let request = proto::OperationRequest { name: self.name };
            let call = self.connection.call_once::<()>(proto::CANCEL_OPERATION, &request, 0);
            let _ = within(CANCEL_TIME, call).await;
        }
    }
}

fn ending(operation: proto::Operation) -> Ending {
    // Servers must not use this field, but some do.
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
