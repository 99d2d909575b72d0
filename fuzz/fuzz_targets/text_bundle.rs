//! Fuzzes [`offcc_fuzz::text_bundle`].

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(offcc_fuzz::text_bundle(bytes)));
