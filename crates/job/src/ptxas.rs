//! The flags of `ptxas` that matter to both front ends.

use crate::Arg;

/// With one of these, `ptxas` makes relocatable code, whose machine code threads would change.
pub const PTXAS_RELOCATABLE_FLAGS: [&str; 6] = [
    "-c",
    "--compile-only",
    "-ewp",
    "--extensible-whole-program",
    "-astoolspatch",
    "--compile-as-tools-patch",
];
/// With one of these, the user has chosen a number.
const THREAD_FLAGS: [&str; 2] = ["-split-compile", "--split-compile"];

/// The flag for `count` threads, if a `ptxas` with `args` may have them. A cubin records the count,
/// so it cannot follow the free slots.
pub fn ptxas_threads_flag(args: &[Arg], count: u16) -> Option<Arg> {
    let rules_out = |arg: &Arg| {
        let Arg::Text(text) = arg else { return false };
        let name = text.as_encoded_bytes().split(|&byte| byte == b'=').next();
        PTXAS_RELOCATABLE_FLAGS
            .iter()
            .chain(&THREAD_FLAGS)
            .any(|flag| name == Some(flag.as_bytes()))
    };
    (count > 1 && !args.iter().any(rules_out))
        .then(|| Arg::text(format!("--split-compile={count}")))
}
