//! The module ID, which makes the names of a source's internal symbols unique in a program.
//!
//! It is made of the source's path and its first external definition, or else of a random number.

use bstr::ByteSlice;

/// A random one ends in a hash of the time and a process ID, as in `_e029c7ac_30254`.
pub(crate) fn is_random(module_id: &[u8]) -> bool {
    let mut parts = module_id.trim_ascii_end().rsplit_str("_");
    parts.next().is_some_and(|process| process.iter().all(u8::is_ascii_digit))
        && parts.next().is_some_and(|it| it.len() == 8 && it.iter().all(u8::is_ascii_hexdigit))
}

#[test]
fn only_an_id_with_a_process_number_is_random() {
    assert!(is_random(b"_7927367e_4_n_cu_e029c7ac_30254"));
    for id in ["_7927367e_4_n_cu_00000005", "_d32efef5_4_l_cu_7282885f", "_21442628_4_a_cu__Z1gv"] {
        assert!(!is_random(id.as_bytes()), "{id}");
    }
}
