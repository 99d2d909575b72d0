//! How much more memory this process's children can take, by the machine and by its cgroups.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// For tests: a folder that stands in for `/`.
const ROOT_VARIABLE: &str = "OFFCC_INTERNAL_MEMORY_ROOT";

/// More than any machine has. A job that reserves it runs alone.
pub(crate) const ALL_MEMORY: u64 = 1 << 60;
/// What is available if the system does not say.
const UNLIMITED: u64 = ALL_MEMORY / 2;

/// The file and field names of one version of cgroups.
struct Version {
    file_system: &'static str,
    /// As `/proc/self/cgroup` lists it.
    controller: &'static str,
    limits: &'static [&'static str],
    usage: &'static str,
    /// The page cache's lines in `memory.stat`. The kernel can reclaim that memory.
    reclaimable: [&'static str; 2],
}

static VERSIONS: [Version; 2] = [
    Version {
        file_system: "cgroup",
        controller: "memory",
        limits: &["memory.limit_in_bytes"],
        usage: "memory.usage_in_bytes",
        reclaimable: ["total_active_file", "total_inactive_file"],
    },
    Version {
        file_system: "cgroup2",
        controller: "",
        limits: &["memory.max", "memory.high"],
        usage: "memory.current",
        reclaimable: ["active_file", "inactive_file"],
    },
];

pub(crate) struct MemoryLimits {
    root: PathBuf,
    /// This process's cgroups and their ancestors.
    cgroups: Vec<(PathBuf, &'static Version)>,
}

impl MemoryLimits {
    pub(crate) fn new() -> Self {
        Self::under(env::var_os(ROOT_VARIABLE).unwrap_or("/".into()).into())
    }

    fn under(root: PathBuf) -> Self {
        let memberships = read(&root, "proc/self/cgroup");
        let mounts = read(&root, "proc/self/mountinfo");
        let mut cgroups = Vec::new();
        for version in &VERSIONS {
            let Some(own) = version.membership(&memberships) else { continue };
            for (point, below) in
                mounts.lines().filter_map(|mount| version.find_in_mount(mount, own))
            {
                cgroups.extend(below.ancestors().map(|it| (root.join(point).join(it), version)));
            }
        }
        Self { root, cgroups }
    }

    /// The inode of the innermost cgroup that has a limit.
    pub(crate) fn limiting_cgroup(&self) -> Option<u64> {
        // Version 1 has a huge number for none.
        let has_limit =
            |it: &&(PathBuf, &Version)| it.1.limit(&it.0).is_some_and(|it| it < UNLIMITED);
        Some(self.cgroups.iter().find(has_limit)?.0.metadata().ok()?.ino())
    }

    /// In bytes.
    pub(crate) fn available(&self) -> u64 {
        let machine = field(&read(&self.root, "proc/meminfo"), "MemAvailable:").map(|it| it << 10);
        let cgroups = self.cgroups.iter().filter_map(|(folder, version)| version.headroom(folder));
        cgroups.chain(machine).fold(UNLIMITED, u64::min)
    }
}

impl Version {
    fn membership<'a>(&self, memberships: &'a str) -> Option<&'a Path> {
        memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|name| name == self.controller).then_some(Path::new(path))
        })
    }

    /// If `mount` is this version's line of `mountinfo`, returns its mount point and the path of
    /// the cgroup `own` below that. A container's mount shows only a part of the tree.
    fn find_in_mount<'a>(&self, mount: &'a str, own: &'a Path) -> Option<(&'a str, &'a Path)> {
        let (place, kind) = mount.split_once(" - ")?;
        let mut place = place.split(' ').skip(3);
        let (top, point) = (place.next()?, place.next()?);
        let is_ours = kind.split(' ').next() == Some(self.file_system)
            && (self.controller.is_empty()
                || kind.split([' ', ',']).any(|it| it == self.controller));
        Some((point.strip_prefix('/')?, own.strip_prefix(top).ok()?)).filter(|_| is_ours)
    }

    fn limit(&self, folder: &Path) -> Option<u64> {
        self.limits.iter().filter_map(|name| number(folder, name)).min()
    }

    fn headroom(&self, folder: &Path) -> Option<u64> {
        let limit = self.limit(folder)?;
        let stat = read(folder, "memory.stat");
        // Version 1 also reports the limit of ancestors that are not mounted here.
        let limit = limit.min(field(&stat, "hierarchical_memory_limit").unwrap_or(limit));
        let reclaimable = self.reclaimable.iter().filter_map(|name| field(&stat, name)).sum();
        Some(limit.saturating_sub(number(folder, self.usage)?.saturating_sub(reclaimable)))
    }
}

fn number(folder: &Path, name: &str) -> Option<u64> {
    read(folder, name).trim().parse().ok()
}

fn read(folder: &Path, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(folder.join(name)).unwrap_or_default()).into_owned()
}

/// The number after `name` at the start of a line.
pub(crate) fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|first| *first == name).and(words.next())?.parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use offcc_testkit::Sandbox;

    use super::*;

    fn available(files: &[(&str, &str)]) -> u64 {
        let root = Sandbox::default();
        root.write("proc/meminfo", "MemFree:  1 kB\nMemAvailable:   100 kB\n");
        files.iter().for_each(|(name, text)| drop(root.write(name, text)));
        MemoryLimits::under(root.path("")).available()
    }

    #[test]
    fn the_tightest_ancestor_counts_in_version_2_and_page_cache_is_free() {
        let mut files = vec![
            ("proc/self/cgroup", "0::/a/b\n"),
            ("proc/self/mountinfo", "3 2 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n"),
            ("cg/a/b/memory.max", "max\n"),
            ("cg/a/b/memory.current", "1000\n"),
        ];
        assert_eq!(available(&files), 102_400);
        files.extend([
            ("cg/a/memory.max", "9000\n"),
            ("cg/a/memory.current", "5000\n"),
            ("cg/a/memory.stat", "file 900\ninactive_file 300\nactive_file 200\n"),
        ]);
        assert_eq!(available(&files), 4500);
        files.push(("cg/a/b/memory.high", "900\n"));
        assert_eq!(available(&files), 0);
    }

    #[test]
    fn a_container_in_version_1_sees_its_own_limit_and_those_above_it() {
        let mounts = "3 2 0:25 /docker/x /cg/cpu ro - cgroup cgroup rw,cpu\n\
                      4 2 0:26 /docker/x /cg/memory ro - cgroup cgroup rw,memory\n";
        let mut files = vec![
            ("proc/self/cgroup", "5:cpu:/\n4:memory:/docker/x\n0::/\n"),
            ("proc/self/mountinfo", mounts),
            ("cg/memory/memory.limit_in_bytes", "9000\n"),
            ("cg/memory/memory.usage_in_bytes", "5000\n"),
            ("cg/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 300\n"),
        ];
        assert_eq!(available(&files), 4300);
        files.push(("cg/memory/memory.stat", "hierarchical_memory_limit 6000\n"));
        assert_eq!(available(&files), 1000);
    }

    #[test]
    fn this_machine_tells_what_it_has() {
        assert!((1..UNLIMITED).contains(&MemoryLimits::under("/".into()).available()));
    }
}
