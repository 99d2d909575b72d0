//! The two ways to hold a tool's calls, and the choice between them.

use std::io::{self, ErrorKind};
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};

use super::calls::HeldCall;
use super::listener::Listener;
use super::tracer::Tracer;
use super::warning;

pub(super) enum Interceptor {
    Listener(Listener),
    /// With why there is no listener.
    Tracer(Tracer, String),
}

impl Interceptor {
    /// Starts the tool, unless this fails. The listener comes first because it is the quicker.
    pub(super) fn start(command: &Arc<Mutex<Command>>, holds_closes: bool) -> io::Result<Self> {
        let no_listener = match Listener::start(command, holds_closes) {
            Ok(listener) => return Ok(Self::Listener(listener)),
            Err(error) => match error.kind() {
                ErrorKind::ResourceBusy => "seccomp's listener is taken".into(),
                ErrorKind::InvalidInput => "this kernel lacks seccomp's listener".into(),
                _ => format!("seccomp's listener fails: {error}"),
            },
        };
        let tracer = Tracer::start(command, holds_closes).inspect_err(|error| {
            if error.kind() == ErrorKind::Unsupported {
                warning::note_cause(format!("{no_listener}; ptrace fails: {error}"));
            }
        })?;
        Ok(Self::Tracer(tracer, no_listener))
    }

    pub(super) fn description(&self) -> String {
        match self {
            Self::Listener(_) => "seccomp's listener".into(),
            Self::Tracer(_, no_listener) => format!("ptrace, because {no_listener}"),
        }
    }

    /// `None` once the tool has ended.
    pub(super) fn next_call(&mut self) -> Option<HeldCall> {
        match self {
            Self::Listener(listener) => listener.next_call(),
            Self::Tracer(tracer, _) => tracer.next_call(),
        }
    }

    /// Whether `call` comes from the tool, and not from the thread of ours that starts it.
    pub(super) fn is_from_tool(&self, call: &HeldCall) -> bool {
        !matches!(self, Self::Listener(listener) if listener.parent_id == call.thread)
    }

    pub(super) fn resume(&self, call: &HeldCall) {
        match self {
            Self::Listener(listener) => listener.resume(call),
            Self::Tracer(tracer, _) => tracer.resume(call),
        }
    }

    /// The call must not be answered: it could still take effect, such as opening a pipe.
    pub(super) fn kill_caller(&self, call: &HeldCall) {
        let caller = Pid::from_raw(call.thread);
        if caller.is_none_or(|caller| kill_process(caller, Signal::KILL).is_err()) {
            self.resume(call);
        }
    }

    /// For a tool that has ended. The error is the operating system's, as for a missing program.
    pub(super) fn into_status(self) -> io::Result<ExitStatus> {
        match self {
            Self::Listener(listener) => listener.into_status(),
            Self::Tracer(tracer, _) => tracer.into_status(),
        }
    }
}
