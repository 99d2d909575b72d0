//! BuildGrid on loopback: PostgreSQL, the server, and workers that each have their own storage.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::net::TcpStream;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use offcc_testkit::free_port;
use tempfile::TempDir;

use super::service::Service;
use crate::process::Run;
use crate::setup;

pub(super) const WORKERS: [&str; 2] = ["worker-1", "worker-2"];
const INSTANCE: &str = "main";
const POSTGRES: &str = "/usr/lib/postgresql/15/bin";

pub(super) struct Cluster {
    services: Vec<Service>,
    folder: TempDir,
    address: String,
    database: String,
}

impl Cluster {
    pub(super) fn start() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("buildgrid-").tempdir()?;
        let mut cluster =
            Self { services: Vec::new(), folder, address: String::new(), database: String::new() };
        cluster.start_database()?;
        cluster.start_server()?;
        WORKERS.iter().try_for_each(|name| cluster.start_worker(name))?;
        Ok(cluster)
    }

    /// Makes offcc send this cluster every job that can run remotely.
    pub(super) fn use_remote<'a>(&self, offcc: &'a mut Command) -> &'a mut Command {
        offcc
            .env("OFFCC_REMOTE", format!("grpc://{}", self.address))
            .env("OFFCC_REMOTE_INSTANCE", INSTANCE)
            .env("OFFCC_REMOTE_PLATFORM", "OSFamily=linux,ISA=x86-64")
            .env("OFFCC_REMOTE_FORCE", "on")
    }

    /// How many jobs each worker has completed successfully, by the scheduler's own records.
    /// Actions with `do_not_cache` are offcc's checks that a tool runs there, and do not count.
    pub(super) fn finished_jobs(&self) -> Result<[usize; WORKERS.len()]> {
        let workers =
            self.query("select worker_name from jobs where status_code = 0 and not do_not_cache")?;
        Ok(WORKERS.map(|name| workers.lines().filter(|line| line.contains(name)).count()))
    }

    fn start_database(&mut self) -> Result<()> {
        let (data, port) = (self.path("database"), free_port());
        self.database = format!("postgresql://buildgrid@127.0.0.1:{port}/postgres");
        let [mut initdb, mut postgres] =
            ["initdb", "postgres"].map(|name| self.command(Path::new(POSTGRES).join(name)));
        fs::create_dir(&data)?;
        // PostgreSQL refuses to run as root.
        if rustix::process::geteuid().is_root() {
            let id = |flag| -> Result<u32> {
                Ok(Command::new("id").args([flag, "postgres"]).read()?.trim().parse()?)
            };
            let (user, group) = (id("--user")?, id("--group")?);
            fs::set_permissions(self.folder.path(), Permissions::from_mode(0o711))?;
            chown(&data, Some(user), Some(group))?;
            initdb.uid(user).gid(group);
            postgres.uid(user).gid(group);
        }
        initdb.args(["--username=buildgrid", "--auth=trust", "--encoding=UTF8", "--no-sync"]);
        initdb.arg(&data).read()?;
        postgres.args(["-F", "-h", "127.0.0.1", "-k", "", "-p", &port.to_string(), "-D"]).arg(data);
        self.add("database", &mut postgres, |cluster| cluster.query("select 1").is_ok())
    }

    fn start_server(&mut self) -> Result<()> {
        let python = setup::buildgrid_python();
        let [mut migrate, mut server] = [(); 2].map(|()| self.command(&python));
        let script = python.with_file_name("bgd");
        migrate.arg(&script).args(["migrate", "apply", &self.database]).read()?;
        self.address = format!("127.0.0.1:{}", free_port());
        let settings = include_str!("server.yml")
            .replace("ADDRESS", &self.address)
            .replace("DATABASE", &self.database)
            .replace("INSTANCE", INSTANCE);
        fs::write(self.path("server.yml"), settings)?;
        server.arg(script).args(["server", "start", "server.yml"]);
        self.add("server", &mut server, |cluster| TcpStream::connect(&cluster.address).is_ok())
    }

    /// Unlike the tests' server, this worker has no sandbox and runs each action in a folder with a
    /// different name.
    fn start_worker(&mut self, name: &str) -> Result<()> {
        let url = format!("http://{}", self.address);
        let socket = self.path(&format!("{name}.socket"));
        let mut storage = self.command(self.launcher("buildbox-casd")?);
        storage
            .arg(format!("--cas-remote={url}"))
            .arg(format!("--proxy-instance={INSTANCE}:{INSTANCE}"))
            .arg(format!("--bind=unix:{}", socket.display()))
            .arg(self.path(name));
        self.add(&format!("{name}-storage"), &mut storage, |_| socket.exists())?;

        let mut worker = self.command(self.launcher("buildbox-worker")?);
        worker
            .arg(format!("--bots-remote={url}"))
            .arg(format!("--instance={INSTANCE}"))
            .arg(format!("--cas-remote=unix:{}", socket.display()))
            .arg(format!("--buildbox-run={}", self.launcher("buildbox-run-hosttools")?.display()))
            .arg("--runner-arg=--staging-mode=copy-or-link")
            .args(["--platform", "OSFamily=linux", "--platform", "ISA=x86-64", name]);
        self.add(name, &mut worker, |cluster| {
            cluster.query("select bot_id from bots").is_ok_and(|bots| bots.contains(name))
        })
    }

    /// A script that starts one of BuildBox's programs with the C library that it came with.
    fn launcher(&self, program: &str) -> Result<PathBuf> {
        let script = self.path(program);
        if !script.exists() {
            let root = setup::buildbox_worker_root();
            let root = shlex::try_quote(root.to_str().context("a path is not UTF-8")?)?;
            let libraries = format!("{root}/usr/lib/x86_64-linux-gnu");
            let loader = format!("{libraries}/ld-linux-x86-64.so.2 --library-path {libraries}");
            fs::write(
                &script,
                format!("#!/bin/sh\nexec {loader} {root}/usr/bin/{program} \"$@\"\n"),
            )?;
            fs::set_permissions(&script, Permissions::from_mode(0o755))?;
        }
        Ok(script)
    }

    fn add(
        &mut self,
        name: &str,
        command: &mut Command,
        is_ready: impl Fn(&Self) -> bool,
    ) -> Result<()> {
        let service =
            Service::start(command, self.path(&format!("{name}.log")), || is_ready(self))?;
        self.services.push(service);
        Ok(())
    }

    fn query(&self, sql: &str) -> Result<String> {
        let mut psql = self.command(Path::new(POSTGRES).join("psql"));
        psql.args(["--no-psqlrc", "--no-align", "--tuples-only", "--command", sql, &self.database]);
        psql.read()
    }

    /// Clears the environment, because actions inherit that of their worker.
    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env_clear().env("PATH", "/usr/bin:/bin");
        command
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Stop them in reverse order, since each needs those that started before it.
        while self.services.pop().is_some() {}
    }
}
