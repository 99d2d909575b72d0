//! How far the `stat` of each kind of file system can be trusted.
//!
//! A [`Stamp`](crate::files::Stamp) replaces hashing only where users cannot set a file's change
//! time. The builder of a disk image can set it, but an image does not change while it is mounted,
//! so stamps on an image also identify the mount.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{
    AtFlags, CWD, Mode, OFlags, StatxFlags, major, makedev, minor, open, statfs, statx,
};

use crate::Digest;

/// The major device number of a file that is mounted as a disk.
const LOOP_DEVICE: u32 = 7;
/// The major number that partitions of loop devices share with other disks, such as NVMe.
const EXTENDED_DEVICE: u32 = 259;
/// These two give their files a device number that is not their disk's.
const BTRFS: u32 = 0x9123_683E;
const BCACHEFS: u32 = 0xCA45_1A4E;
/// A mount's number that the kernel never uses again, since Linux 6.8.
const MNT_ID_UNIQUE: StatxFlags = StatxFlags::from_bits_retain(0x4000);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// This kernel sets the change times.
    Local,
    /// An image, or an overlay whose lower layers may be images.
    Image,
    /// A server sets the change times, and `stat` may be answered from a cache.
    Network,
    /// Any other, such as FUSE, FAT, SMB or 9p. Change times may be made up, and cached as well.
    Other,
}

impl Kind {
    /// `magic` is the type that `statfs(2)` gives. A kernel's change times have fractions of a
    /// second, so one that `has_whole_seconds` came with an image, such as a virtual machine's disk.
    fn of(magic: u32, is_on_loop: bool, has_whole_seconds: bool) -> Self {
        const EXT4: u32 = 0xEF53;
        const XFS: u32 = 0x5846_5342;
        const F2FS: u32 = 0xF2F5_2010;
        const ZFS: u32 = 0x2FC1_2FC1;
        const TMPFS: u32 = 0x0102_1994;
        const RAMFS: u32 = 0x8584_58F6;
        const SQUASHFS: u32 = 0x7371_7368;
        const EROFS: u32 = 0xE0F5_E1E2;
        const ISO9660: u32 = 0x9660;
        const OVERLAY: u32 = 0x794C_7630;
        const NFS: u32 = 0x6969;
        const LUSTRE: u32 = 0x0BD0_0BD0;
        const CEPH: u32 = 0x00C3_6400;
        const GPFS: u32 = 0x4750_4653;
        match magic {
            EXT4 | XFS | F2FS | BTRFS | BCACHEFS | ZFS | TMPFS | RAMFS => {
                let is_image = is_on_loop || has_whole_seconds;
                if is_image { Self::Image } else { Self::Local }
            }
            SQUASHFS | EROFS | ISO9660 | OVERLAY => Self::Image,
            // The server may export an image, and swap it while it is mounted here.
            NFS if has_whole_seconds => Self::Other,
            NFS | LUSTRE | CEPH | GPFS => Self::Network,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileSystem {
    kind: Kind,
    /// Identifies this mount uniquely, even across reboots.
    mount: Option<u64>,
}

impl FileSystem {
    /// The file system of the file at `path`, given that file's `device` and change time. Results
    /// are cached for each device.
    pub(crate) fn of(path: &Path, device: u64, changed: Duration) -> Self {
        thread_local!(static KNOWN: RefCell<Vec<((u64, bool), FileSystem)>> = RefCell::default());
        let has_whole_seconds = changed.subsec_nanos() == 0;
        let key = (device, has_whole_seconds);
        KNOWN.with_borrow_mut(|known| {
            if let Some((_, found)) = known.iter().find(|(other, _)| *other == key) {
                return *found;
            }
            let Ok(facts) = statfs(path) else { return Self { kind: Kind::Other, mount: None } };
            let magic = facts.f_type as u32;
            let kind = Kind::of(magic, may_be_on_loop(path, magic, device), has_whole_seconds);
            let mount = (kind == Kind::Image).then(|| mount_identity(path, device)).flatten();
            known.push((key, Self { kind, mount }));
            Self { kind, mount }
        })
    }

    /// Whether `stat` may give an older answer than `open` does.
    pub(crate) fn caches_attributes(self) -> bool {
        matches!(self.kind, Kind::Network | Kind::Other)
    }

    /// A value to mix into the stamps of this file system. `None` if stamps cannot be trusted here.
    pub(crate) fn stamp_scope(self) -> Option<u64> {
        match self.kind {
            Kind::Local | Kind::Network => Some(0),
            Kind::Image => self.mount,
            Kind::Other => None,
        }
    }
}

/// Whether the disk under `path` is a loop device or a part of one, or that cannot be found out.
fn may_be_on_loop(path: &Path, magic: u32, device: u64) -> bool {
    let by_mount_table = || {
        let table = fs::read("/proc/self/mountinfo").ok()?;
        has_loop_source(&String::from_utf8_lossy(&table), mount_id(path)?)
    };
    if major(device) == EXTENDED_DEVICE {
        let disk = fs::read_link(format!("/sys/dev/block/{EXTENDED_DEVICE}:{}", minor(device)));
        let is_loop = disk.ok().map(|disk| disk.to_string_lossy().contains("/block/loop"));
        is_loop.or_else(by_mount_table).unwrap_or(true)
    } else if magic == BTRFS || magic == BCACHEFS {
        by_mount_table().unwrap_or(true)
    } else {
        major(device) == LOOP_DEVICE
    }
}

/// `table` is in the format of `proc_pid_mountinfo(5)`. `None` if `mount` is not in it.
fn has_loop_source(table: &str, mount: u64) -> Option<bool> {
    let line = table.lines().find(|line| line.starts_with(&format!("{mount} ")))?;
    Some(line.split_once(" - ")?.1.split(' ').nth(1)?.contains("/dev/loop"))
}

fn mount_identity(path: &Path, device: u64) -> Option<u64> {
    let boot = fs::read("/proc/sys/kernel/random/boot_id").ok()?;
    let digest = match oldest_mount(path, device) {
        Some(unique) => Digest::of_value(&(boot, unique)),
        None => Digest::of_value(&(boot, root_mount_identity(path)?)),
    };
    digest.0.first_chunk().copied().map(u64::from_le_bytes)
}

/// A new mount namespace copies every mount under a new number, and Linux has no lasting number
/// for the file system itself. But two mounts that exist at once and have one `device` show the
/// same file system, so the oldest mount that an ancestor has at `path` can stand for ours.
fn oldest_mount(path: &Path, device: u64) -> Option<u64> {
    let mount_at = |path: &Path| {
        // In another namespace, `path` may be on a network server that does not respond.
        let flags = AtFlags::NO_AUTOMOUNT | AtFlags::STATX_DONT_SYNC;
        let file = statx(CWD, path, flags, MNT_ID_UNIQUE).ok()?;
        let is_same = makedev(file.stx_dev_major, file.stx_dev_minor) == device;
        (is_same && file.stx_mask & MNT_ID_UNIQUE.bits() != 0).then_some(file.stx_mnt_id)
    };
    let own = mount_at(path)?;
    // An absolute link would lead back into our own namespace.
    let Ok(real) = fs::canonicalize(path) else { return Some(own) };
    let from_root = real.strip_prefix("/").ok()?;
    let parent = Process::of(std::os::unix::process::parent_id().into());
    let ancestors = std::iter::successors(parent, |it| Process::of(it.parent));
    let roots = ancestors.map(|it| PathBuf::from(format!("/proc/{}/root", it.id)));
    roots.filter_map(|root| mount_at(&root.join(from_root))).chain([own]).min()
}

/// `statx` gives this number only since Linux 5.8.
fn mount_id(path: impl AsRef<Path>) -> Option<u64> {
    let file = open(path.as_ref(), OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let facts = fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd())).ok()?;
    facts.lines().find_map(|line| line.strip_prefix("mnt_id:"))?.trim().parse().ok()
}

/// Before Linux 6.8, a mount ID can be reused, but not while a process has its root on that mount.
/// So the oldest such process (PID 1, or else an ancestor) identifies a container's root. Returns
/// the mount ID, the PID namespace, and that process's ID and start time.
fn root_mount_identity(path: &Path) -> Option<(u64, Vec<u8>, u64, u64)> {
    let mount = mount_id(path)?;
    let holder = |pid: u64| {
        let root = mount_id(format!("/proc/{pid}/root"));
        root.filter(|root| *root == mount).and_then(|_| Process::of(pid))
    };
    let ancestors =
        std::iter::successors(holder(std::process::id().into()), |it| holder(it.parent));
    let oldest = holder(1).or_else(|| ancestors.skip(1).last())?;
    let namespace = fs::read_link("/proc/self/ns/pid").ok()?.into_os_string().into_encoded_bytes();
    Some((mount, namespace, oldest.id, oldest.start))
}

struct Process {
    id: u64,
    parent: u64,
    /// In clock ticks since the boot.
    start: u64,
}

impl Process {
    /// See `proc_pid_stat(5)`. Fields are counted after the program's name, which may hold spaces.
    fn of(id: u64) -> Option<Self> {
        // One call reads it all, where `fs::read` takes seven for a file that states no size.
        let mut line = [0; 1024];
        let length = File::open(format!("/proc/{id}/stat")).ok()?.read(&mut line).ok()?;
        let line = String::from_utf8_lossy(&line[..length]);
        let field = |at| line.rsplit_once(") ")?.1.split(' ').nth(at)?.parse().ok();
        Some(Self { id, parent: field(1)?, start: field(19)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The end-to-end tests mount the kinds that need no server.
    #[test]
    fn network_file_systems_are_revalidated_and_only_some_have_stamps() {
        for (name, magic, has_whole_seconds, has_stamps) in [
            ("NFS", libc::NFS_SUPER_MAGIC as u32, false, true),
            ("an image over NFS", libc::NFS_SUPER_MAGIC as u32, true, false),
            ("Lustre", 0x0BD0_0BD0, true, true),
            ("SMB", 0xFE53_4D42, false, false),
            ("9p", 0x0102_1997, false, false),
        ] {
            let found =
                FileSystem { kind: Kind::of(magic, false, has_whole_seconds), mount: Some(1) };
            assert!(found.caches_attributes(), "{name}");
            assert_eq!(found.stamp_scope().is_some(), has_stamps, "{name}");
        }
    }

    #[test]
    fn the_mount_table_shows_loop_devices() {
        let table = "310 1 0:40 / /sdk ro shared:2 - btrfs /dev/loop3p1 ro\n\
                     31 1 0:29 /@ /dev/loop rw - btrfs /dev/nvme0n1p2 rw\n";
        let found = [310, 31, 3].map(|mount| has_loop_source(table, mount));
        assert_eq!(found, [Some(true), Some(false), None]);
    }

    #[test]
    fn an_older_kernel_can_identify_only_the_root_mount() {
        let (mount, _, holder, start) = root_mount_identity(Path::new("/")).unwrap();
        let own = Process::of(std::process::id().into()).unwrap();
        assert_eq!(own.parent, u64::from(std::os::unix::process::parent_id()));
        assert!(holder != own.id && start <= own.start && own.start > 0);
        assert_eq!(Some(mount), mount_id("/"));
        assert_eq!(root_mount_identity(Path::new("/proc")), None);
    }
}
