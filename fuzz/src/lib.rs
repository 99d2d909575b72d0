//! Puts bytes through everything that one reader offers. An error is fine; a panic, a hang or a
//! large allocation is not. The seeded mutation test in `tests/tools` uses these functions too.

use std::io::sink;

use offcc_formats::bundle::{self, EntryId, Stored};
use offcc_formats::elf::{self, Elf};
use offcc_formats::offload_binary::{self, HipNumber};
use offcc_formats::{Region, Result, archive, bitcode, device_code, fatbin};

pub fn archive(bytes: &[u8]) -> Result<()> {
    let members = archive::read(Region::new(bytes))?;
    let members: Vec<_> =
        members.iter().map(|m| (m.name, m.data.unwrap_or_default().bytes())).collect();
    let mut written = Vec::new();
    if archive::write(&mut written, &members).is_ok() {
        assert!(archive::read(Region::new(&written)).map_or(true, |m| m.len() <= members.len()));
    }
    Ok(())
}

pub fn bitcode(bytes: &[u8]) -> Result<()> {
    for module in bitcode::read(Region::new(bytes))? {
        assert!(module.symbols().all(|symbol| symbol.name().len() < bytes.len()));
        module.target_id()?;
        module.kernels()?;
    }
    bitcode::device_sections(Region::new(bytes)).map(drop)
}

pub fn bundle(bytes: &[u8]) -> Result<()> {
    for stored in bundle::walk(Region::new(bytes))? {
        match stored {
            Stored::Plain(entries) => entries.iter().for_each(|entry| entry_id(entry.id)),
            Stored::Compressed(packed) => {
                let (listed, plain) = (packed.list(), packed.decompress()?);
                assert_eq!(plain.len() as u64, packed.size());
                if let Ok(entries) = bundle::read_binary(Region::new(&plain)) {
                    assert!(entries.iter().map(|e| e.id).eq(listed?.iter().map(|row| &row.id)));
                }
            }
        }
    }
    Ok(())
}

pub fn text_bundle(bytes: &[u8]) -> Result<()> {
    bundle::read_text(Region::new(bytes), "//")?.iter().for_each(|entry| entry_id(entry.id));
    Ok(())
}

fn entry_id(text: &str) {
    if let Ok(id) = text.parse::<EntryId>() {
        assert!(id.serves(&id, false));
    }
}

pub fn elf(bytes: &[u8]) -> Result<()> {
    let object = Elf::parse(Region::new(bytes))?;
    let mut written = Vec::new();
    if bundle::write_object(&mut written, &object, &[("hip-a-b-c--d", b"code")]).is_ok() {
        assert!(written.starts_with(elf::MAGIC));
    }
    drop(bundle::write_host_object(&mut sink(), &object));
    if let Some(section) = object.sections().iter().find(|section| section.holds().is_some()) {
        drop(elf::replace_placeholder(&mut sink(), &object, section.data().bytes(), b"image"));
    }
    object.symbols()?;
    bundle::read_object(&object).map(drop)
}

pub fn fatbin(bytes: &[u8]) -> Result<()> {
    for entry in fatbin::walk(Region::new(bytes))?.iter().flat_map(|fatbin| &fatbin.entries) {
        assert!(entry.contents()?.len() as u64 <= entry.size());
    }
    Ok(())
}

pub fn offload_binary(bytes: &[u8]) -> Result<()> {
    for entry in offload_binary::read(Region::new(bytes))? {
        let mut written = Vec::new();
        if offload_binary::write(&mut written, &entry, HipNumber::Four).is_ok()
            && let Ok(again) = offload_binary::read(Region::new(&written))
        {
            assert_eq!(again[0].strings, entry.strings);
            assert_eq!(again[0].image.bytes(), entry.image.bytes());
        }
    }
    Ok(())
}

pub fn device_code(bytes: &[u8]) -> Result<()> {
    for unit in device_code::scan(Region::new(bytes))?.unwrap_or_default() {
        for gpu in ["sm_90", "gfx90a"] {
            unit.runs_on(&gpu.parse().unwrap());
        }
        for image in &unit.images {
            assert!(image.contents()?.len() as u64 <= image.size);
            image.kernels()?;
            image.is_blank()?;
        }
    }
    Ok(())
}
