//! A real Remote Execution API server on loopback: `buildbox-casd`, which runs each action in a
//! bubblewrap sandbox. The input root is `/` there, and the host's `/usr` is mounted read-only.
//! That mount and those of `/bin`, `/lib` and `/lib64` hide any inputs at these paths.

use std::ffi::OsString;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group, set_parent_process_death_signal};
use tempfile::TempDir;

use crate::toolchains::{buildbox, program};

/// Its instance name is empty. It ends on drop, or with the thread that last started it.
pub struct Server {
    folder: TempDir,
    port: u16,
    options: Vec<OsString>,
    process: Option<Child>,
}

impl Server {
    pub fn start() -> Self {
        Self::start_with::<&str>([])
    }

    /// Starts it with more of `buildbox-casd`'s options.
    pub fn start_with<T: Into<OsString>>(options: impl IntoIterator<Item = T>) -> Self {
        let mut server = Self {
            folder: tempfile::Builder::new().prefix("server-").tempdir().unwrap(),
            port: free_port(),
            options: options.into_iter().map(Into::into).collect(),
            process: None,
        };
        server.restart();
        server
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The value for `OFFCC_REMOTE`.
    pub fn url(&self) -> String {
        format!("grpc://127.0.0.1:{}", self.port)
    }

    /// Ends it and its actions at once, as a crash would.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = kill_process_group(Pid::from_child(&process), Signal::KILL);
            let _ = process.wait();
        }
    }

    /// Kills it if it runs, and starts it on the same port with the same storage.
    pub fn restart(&mut self) {
        self.kill();
        program("bwrap");
        let mounts = ["/usr:/usr", "/usr/bin:/bin", "/usr/lib:/lib", "/usr/lib64:/lib64"];
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        let mut command = Command::new(buildbox().join("buildbox-casd"));
        command
            .arg(format!("--bind=127.0.0.1:{}", self.port))
            .arg(format!("--buildbox-run={}", buildbox().join("buildbox-run").display()))
            .args(["--jobs=4", "--runner-arg=--staging-mode=copy-or-link"])
            .args(mounts.map(|mount| format!("--runner-arg=--ro-bind-mount={mount}")))
            .args(&self.options)
            .arg(self.path("storage"))
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("TMPDIR", self.folder.path())
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .process_group(0);
        // SAFETY: this is one system call.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        let process = self.process.insert(command.spawn().unwrap());
        let deadline = Instant::now() + Duration::from_secs(60);
        while TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).is_err() {
            if process.try_wait().unwrap().is_some() || Instant::now() > deadline {
                panic!("buildbox-casd did not start:\n{}", self.log());
            }
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Deletes the stored blobs for which `is_lost` holds, given their contents, and counts them.
    /// The action cache stays as it is.
    pub fn evict(&self, is_lost: impl Fn(&[u8]) -> bool) -> usize {
        let entries = |folder| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let blobs = entries(self.path("storage/cas/objects")).flat_map(entries);
        let lost: Vec<_> = blobs.filter(|blob| is_lost(&fs::read(blob).unwrap())).collect();
        lost.iter().for_each(|blob| fs::remove_file(blob).unwrap());
        lost.len()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("log")).unwrap()).into_owned()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A loopback port on which nothing listens.
pub fn free_port() -> u16 {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port()
}
