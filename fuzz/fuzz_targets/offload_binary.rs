//! Fuzzes [`offcc_fuzz::offload_binary`].

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(offcc_fuzz::offload_binary(bytes)));
