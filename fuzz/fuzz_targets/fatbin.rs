//! Fuzzes [`offcc_fuzz::fatbin`].

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(offcc_fuzz::fatbin(bytes)));
