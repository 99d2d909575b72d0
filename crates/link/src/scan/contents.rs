//! Finds the device code in one object, in whichever container the compiler put it.

use anyhow::{Context, Result, bail};
use memchr::memmem;
use offcc_formats::bundle::{self, Compressed, EntryId};
use offcc_formats::elf::{DeviceSection, Elf};
use offcc_formats::offload_binary::{self, OffloadKind};
use offcc_formats::{Region, TargetId, bitcode, fatbin};

use super::{DeviceFile, Kind, OffloadDriver, Store, merged};
use crate::target::Target;

/// What an object holds.
#[derive(Default)]
pub(crate) struct Contents<'a> {
    /// What the host linker can read.
    pub(crate) host: &'a [u8],
    /// Whether `host` is only part of the file, as in a bundle of `-flto` bitcode.
    pub(crate) host_is_wrapped: bool,
    pub(crate) device_files: Vec<DeviceFile<'a>>,
    /// The kinds of device code in the object that need no device link.
    pub(crate) linked_kinds: Vec<Kind>,
    pub(crate) is_shared_library: bool,
    /// Why the device code could not be read. It is reported only if the object is linked.
    pub(crate) error: Option<anyhow::Error>,
}

impl<'a> Contents<'a> {
    pub(super) fn read(file: &'a [u8], store: &'a Store) -> Self {
        let mut contents = Self { host: file, ..Self::default() };
        contents.error = contents.add_file(Region::new(file), store).err();
        contents
    }

    /// Treats the whole file as device code, unless it is a host object with embedded device code.
    /// This is for files that `-Xoffload-linker` names.
    pub(crate) fn take_as_device_code(&mut self, target: &Target) {
        if self.device_files.is_empty() && !self.is_shared_library {
            self.device_files.push(DeviceFile::new(
                None,
                OffloadDriver::New,
                target.clone(),
                self.host,
            ));
        }
    }

    fn add_file(&mut self, file: Region<'a>, store: &'a Store) -> Result<()> {
        let bytes = file.bytes();
        if bytes.starts_with(offload_binary::MAGIC) {
            self.add_package(file)
        } else if bytes.starts_with(bundle::COMPRESSED_MAGIC) {
            self.add_binary_bundle(Region::new(store.keep(Compressed::read(file)?.decompress()?)))
        } else if bytes.starts_with(bundle::MAGIC) {
            self.add_binary_bundle(file)
        } else if bitcode::is_bitcode(bytes) {
            self.add_bitcode(file, store)
        } else {
            Elf::parse(file).map_or(Ok(()), |elf| self.add_elf(&elf, store))
        }
    }

    fn add_bitcode(&mut self, file: Region<'a>, store: &'a Store) -> Result<()> {
        // Parsing every `-flto` object would be slow, so first search the bytes for names that only
        // an object with device code has.
        let names: [&[u8]; 3] = [b"llvm.embedded.object", b"__nv_relfatbin", b"_fatbin_wrapper"];
        if !names.iter().any(|name| memmem::find(file.bytes(), name).is_some()) {
            return Ok(());
        }
        for section in bitcode::device_sections(file)? {
            self.add_section(section.kind, Region::new(store.keep(section.bytes)), store)?;
        }
        Ok(())
    }

    fn add_elf(&mut self, elf: &Elf<'a>, store: &'a Store) -> Result<()> {
        self.is_shared_library = !elf.is_relocatable();
        if self.is_shared_library {
            return Ok(());
        }
        // Skip `.llvm.offloading.relocatable`, where `ld -r` leaves OpenMP images that are already
        // linked.
        for section in elf.sections().iter().filter(|it| !it.name().ends_with(b".relocatable")) {
            if let Some(kind) = section.holds() {
                self.add_section(kind, section.data(), store)?;
            }
        }
        bundle::read_object(elf)?.iter().try_for_each(|entry| self.add_bundled(entry))
    }

    fn add_section(
        &mut self,
        kind: DeviceSection,
        data: Region<'a>,
        store: &'a Store,
    ) -> Result<()> {
        match kind {
            DeviceSection::RelocatableFatbins => self.add_fatbins(data, store)?,
            DeviceSection::OffloadBinaries => self.add_package(data)?,
            DeviceSection::Bundles => self.linked_kinds.push(Kind::Hip),
            DeviceSection::Fatbins => self.linked_kinds.push(Kind::Cuda),
            _ => {}
        }
        Ok(())
    }

    fn add_fatbins(&mut self, fatbins: Region<'a>, store: &'a Store) -> Result<()> {
        let entries = fatbin::walk(fatbins)?.into_iter().flat_map(|fatbin| fatbin.entries);
        self.device_files.extend(entries.filter_map(|entry| DeviceFile::in_fatbin(entry, store)));
        Ok(())
    }

    fn add_package(&mut self, package: Region<'a>) -> Result<()> {
        for entry in offload_binary::read(package)? {
            let kind = match entry.offload_kind {
                OffloadKind::Cuda => Some(Kind::Cuda),
                OffloadKind::Hip => Some(Kind::Hip),
                OffloadKind::OpenMp => Some(Kind::OpenMp),
                OffloadKind::Other(0) => None,
                _ => bail!("only CUDA, HIP and OpenMP code can be linked"),
            };
            let id = if entry.arch() == "generic" {
                TargetId::default()
            } else {
                entry.arch().parse()?
            };
            let target = Target::new(entry.triple(), id);
            let mut device_file =
                DeviceFile::new(kind, OffloadDriver::New, target, entry.image.bytes());
            device_file.features = entry.string("feature");
            self.device_files.push(device_file);
        }
        Ok(())
    }

    fn add_binary_bundle(&mut self, bundle: Region<'a>) -> Result<()> {
        let entries = bundle::read_binary(bundle)?;
        let host = entries.iter().find(|entry| entry.id.starts_with("host-"));
        self.host = host.map(|entry| entry.data.bytes()).unwrap_or_default();
        self.host_is_wrapped = true;
        entries.iter().try_for_each(|entry| self.add_bundled(entry))
    }

    fn add_bundled(&mut self, entry: &bundle::Entry<'a>) -> Result<()> {
        let id: EntryId = entry.id.parse()?;
        if id.is_host() || entry.data.size() == 0 {
            return Ok(());
        }
        let kind = id.is_hip().then_some(Kind::Hip);
        let kind = kind.with_context(|| format!("the bundle entry '{}' is not HIP's", entry.id))?;
        let target = Target::new(&id.triple(), id.target);
        let device_file =
            |bytes| DeviceFile::new(Some(kind), OffloadDriver::Old, target.clone(), bytes);
        self.device_files.extend(merged::split(entry.data.bytes()).into_iter().map(device_file));
        Ok(())
    }
}
