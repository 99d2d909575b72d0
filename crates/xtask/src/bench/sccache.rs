//! A private sccache server. It runs as a child process on its own socket, so that it cannot be
//! confused with the user's and ends with the benchmark.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Signal, set_parent_process_death_signal};

use crate::harness::Harness;

pub(super) struct Server {
    child: Child,
    socket: PathBuf,
    /// For releases that cannot listen on a Unix socket, such as Debian's.
    port: u16,
}

impl Server {
    pub(super) fn start(harness: &Harness, program: &Path, cache: &Path) -> Result<Self> {
        let socket = harness.folder()?.join("socket");
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let mut command = harness.command(program);
        command.env("SCCACHE_START_SERVER", "1").env("SCCACHE_NO_DAEMON", "1");
        command.env("SCCACHE_DIR", cache).env("SCCACHE_IDLE_TIMEOUT", "0");
        address(&mut command, &socket, port);
        // SAFETY: the closure makes one system call and allocates nothing.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        let child = command.stdout(Stdio::null()).spawn().context("cannot start sccache")?;
        let mut server = Self { child, socket, port };
        for _ in 0..600 {
            thread::sleep(Duration::from_millis(50));
            if let Some(status) = server.child.try_wait()? {
                bail!("sccache's server stopped as it started ({status})");
            }
            if server.socket.exists() || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok() {
                return Ok(server);
            }
        }
        bail!("sccache's server did not start within 30 seconds")
    }

    pub(super) fn configure_client(&self, client: &mut Command) {
        address(client, &self.socket, self.port);
    }
}

fn address(command: &mut Command, socket: &Path, port: u16) {
    command.env("SCCACHE_SERVER_UDS", socket).env("SCCACHE_SERVER_PORT", port.to_string());
}

impl Drop for Server {
    fn drop(&mut self) {
        // Either fails only if the server has gone already.
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
