//! Fuzzes [`offcc_fuzz::device_code`].

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(offcc_fuzz::device_code(bytes)));
