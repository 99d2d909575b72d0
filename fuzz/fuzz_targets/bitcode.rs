//! Fuzzes [`offcc_fuzz::bitcode`].

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(offcc_fuzz::bitcode(bytes)));
