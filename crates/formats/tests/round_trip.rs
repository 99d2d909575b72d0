//! Seeded properties: what is written reads back. `tests/tools` holds the checks against real tools.

use std::io::Write;

use fastrand::Rng;
use offcc_formats::bundle::{self, Compressed, CompressionOptions, EntryId, Stored};
use offcc_formats::offload_binary::{self, Entry, HipNumber, ImageKind, OffloadKind};
use offcc_formats::{Region, archive, h64};

fn for_each_seed(check: impl Fn(&mut Rng)) {
    for seed in 0..200 {
        println!("seed {seed}");
        check(&mut Rng::with_seed(seed));
    }
}

/// Often empty, and strewn with the magic numbers that a careless reader would search for.
fn payload(rng: &mut Rng) -> Vec<u8> {
    let pieces: [&[u8]; 6] =
        [b"CCOB", bundle::MAGIC, offload_binary::MAGIC, b"\0\0\0", b"\n", b"x"];
    let piece = |rng: &mut Rng| [&[rng.u8(..0x7f)], *rng.choice(&pieces).unwrap()].concat();
    (0..rng.usize(..20).saturating_sub(3)).flat_map(|_| piece(rng)).collect()
}

fn named_payloads(rng: &mut Rng) -> Vec<(String, Vec<u8>)> {
    let name = |rng: &mut Rng| (0..rng.usize(1..40)).map(|_| rng.alphanumeric()).collect();
    (0..rng.usize(..6)).map(|_| (name(rng), payload(rng))).collect()
}

fn borrowed(entries: &[(String, Vec<u8>)]) -> Vec<(&str, &[u8])> {
    entries.iter().map(|(id, data)| (id.as_str(), data.as_slice())).collect()
}

fn owned(entries: &[bundle::Entry]) -> Vec<(String, Vec<u8>)> {
    entries.iter().map(|entry| (entry.id.into(), entry.data.bytes().into())).collect()
}

fn binary_bundle(entries: &[(String, Vec<u8>)], alignment: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    bundle::write_binary(&mut bytes, &borrowed(entries), alignment).unwrap();
    bytes
}

fn compressed(plain: &[u8], version_3: bool) -> Vec<u8> {
    let (mut bytes, mut options) = (Vec::new(), CompressionOptions::default());
    options.version_3 = version_3;
    bundle::write_compressed(&mut bytes, plain, options).unwrap();
    bytes
}

/// Nothing writes version 1 any more: version 2 without the total size.
fn version_1(plain: &[u8]) -> Vec<u8> {
    [b"CCOB\x01\0\x01\0", &compressed(plain, false)[12..]].concat()
}

fn with_zlib(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
    encoder.write_all(plain).unwrap();
    let stream = encoder.finish().unwrap();
    let sizes = [24 + stream.len() as u32, plain.len() as u32, 0, 0].map(u32::to_le_bytes);
    [b"CCOB\x02\0\0\0", sizes.as_flattened(), &stream].concat()
}

#[test]
fn a_section_of_mixed_bundles_reads_back() {
    for_each_seed(|rng| {
        let bundles: Vec<_> = (0..rng.usize(..5)).map(|_| named_payloads(rng)).collect();
        let mut section = Vec::new();
        for entries in &bundles {
            let plain = binary_bundle(entries, rng.choice([0, 1, 8, 100, 4096]).unwrap());
            section.extend(match rng.u8(..5) {
                0 => plain,
                1 => version_1(&plain),
                2 => with_zlib(&plain),
                _ => compressed(&plain, rng.bool()),
            });
            section.resize(section.len() + rng.usize(..3) * 7, 0);
        }
        let read =
            bundle::walk(Region::new(&section)).unwrap().into_iter().map(|stored| match stored {
                Stored::Plain(entries) => owned(&entries),
                Stored::Compressed(packed) => {
                    let plain = packed.decompress().unwrap();
                    let rows = packed.list().unwrap().into_iter();
                    rows.map(|row| {
                        (row.id, plain[row.offset as usize..][..row.size as usize].into())
                    })
                    .collect()
                }
            });
        assert_eq!(read.collect::<Vec<_>>(), bundles);
    });
}

#[test]
fn a_compressed_table_longer_than_the_first_read_is_listed() {
    let entries: Vec<_> = (0..5000).map(|n| (format!("hip-a-b-c--gfx{n}"), vec![1; 200])).collect();
    let bytes = compressed(&binary_bundle(&entries, 1), false);
    assert_eq!(Compressed::read(Region::new(&bytes)).unwrap().list().unwrap().len(), 5000);
}

#[test]
fn text_bundles_read_back() {
    for_each_seed(|rng| {
        let (entries, comment) = (named_payloads(rng), rng.choice(["//", "#", ";"]).unwrap());
        let mut bytes = Vec::new();
        bundle::write_text(&mut bytes, &borrowed(&entries), comment).unwrap();
        assert_eq!(owned(&bundle::read_text(Region::new(&bytes), comment).unwrap()), entries);
    });
}

#[test]
fn archives_read_back() {
    for_each_seed(|rng| {
        let files = named_payloads(rng);
        let members: Vec<_> =
            files.iter().map(|(name, data)| (name.as_bytes(), &data[..])).collect();
        let mut bytes = Vec::new();
        archive::write(&mut bytes, &members).unwrap();
        let read = archive::read(Region::new(&bytes)).unwrap();
        assert!(read.iter().map(|member| (member.name, member.data.unwrap().bytes())).eq(members));
    });
}

#[test]
fn offload_binaries_read_back() {
    let kinds = [OffloadKind::OpenMp, OffloadKind::Cuda, OffloadKind::Hip, OffloadKind::Other(16)];
    // These are suffixes of one another, so they share bytes in the string table.
    let words = ["", "a", "gfx90a", "90a", "arch", "march"];
    for_each_seed(|rng| {
        let images: Vec<_> = (0..rng.usize(..5)).map(|_| payload(rng)).collect();
        let (mut bytes, mut entries) = (Vec::new(), Vec::new());
        for image in &images {
            let pair = |rng: &mut Rng| (words[rng.usize(..6)], words[rng.usize(..6)].as_bytes());
            let entry = Entry {
                offload_kind: rng.choice(kinds).unwrap(),
                image_kind: ImageKind(rng.u16(..8)),
                strings: (0..rng.usize(..5)).map(|_| pair(rng)).collect(),
                image: Region::new(image),
            };
            let hip = rng.choice([HipNumber::Three, HipNumber::Four]).unwrap();
            offload_binary::write(&mut bytes, &entry, hip).unwrap();
            entries.push(entry);
        }
        let read = offload_binary::read(Region::new(&bytes)).unwrap();
        assert!(read.iter().all(|entry| entry.image.offset() % 8 == 0));
        let moved = read.into_iter().map(|e| Entry { image: Region::new(e.image.bytes()), ..e });
        assert_eq!(moved.collect::<Vec<_>>(), entries);
    });
}

#[test]
fn offload_binary_version_2_is_read_and_3_is_refused() {
    let header = [0x2_ad10_ff10, 176, 32, 2];
    let only_strings = [1 << 32, 112, 1, 0, 0];
    let hip_bitcode = [2 | 4 << 16, 136, 1, 172, 4];
    let pairs = [160, 165, 1, 160, 165, 6];
    let words = [&header[..], &only_strings, &hip_bitcode, &pairs].concat();
    let mut bytes: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
    bytes.extend(b"arch\0gfx90a\0code");
    let entries = offload_binary::read(Region::new(&bytes)).unwrap();
    let read: Vec<_> =
        entries.iter().map(|e| (e.offload_kind, e.arch(), e.image.bytes())).collect();
    assert_eq!(read, [(OffloadKind::Hip, "gfx90a", &b"code"[..])]);

    bytes[4] = 3;
    let error = offload_binary::read(Region::new(&bytes)).unwrap_err();
    assert_eq!(error.to_string(), "offset 0x4: unsupported offload binary version 3");
}

#[test]
fn entry_ids_keep_their_architecture() {
    for (given, stored) in [
        ("host-x86_64-unknown-linux", "host-x86_64-unknown-linux--"),
        ("host-x86_64-pc-linux-gnu", "host-x86_64-pc-linux-gnu-"),
        ("hip-amdgcn-amd-amdhsa-gfx11-generic", "hip-amdgcn-amd-amdhsa--gfx11-generic"),
        ("hip-amdgcn-amd-amdhsa-gfx90a:xnack-", "hip-amdgcn-amd-amdhsa--gfx90a:xnack-"),
        ("hip-a-b-amdhsa-unknown-new:xnack-:sramecc+", "hip-a-b-amdhsa--new:sramecc+:xnack-"),
        ("hipv4-amdgcn-amd-amdhsa--gfx9999-", "hipv4-amdgcn-amd-amdhsa--gfx9999"),
        ("hipv4-amdgcn-amd-amdhsa--gfx9999:xnack--", "hipv4-amdgcn-amd-amdhsa--gfx9999:xnack-"),
        ("openmp-nvptx64-nvidia-cuda-sm_80", "openmp-nvptx64-nvidia-cuda--sm_80"),
    ] {
        let id: EntryId = given.parse().unwrap();
        assert_eq!((id.to_string().as_str(), stored.parse()), (stored, Ok(id)));
    }
    for bad in ["", "hip", "hip-a-b-c--gfx90a:xnack", "hip-a-b-c--x:f+:f-", "hip-a\n"] {
        assert!(bad.parse::<EntryId>().is_err(), "{bad}");
    }
}

#[test]
fn the_hash_has_no_leading_zeros() {
    // The MD5 of "13" starts with c51ce410c124a10e.
    assert_eq!(h64("13"), "ea124c110e41cc5");
}
