//! Fuzzes [`offcc_fuzz::elf`].

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(offcc_fuzz::elf(bytes)));
