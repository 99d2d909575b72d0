//! Fuzzes [`offcc_fuzz::archive`].

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(offcc_fuzz::archive(bytes)));
