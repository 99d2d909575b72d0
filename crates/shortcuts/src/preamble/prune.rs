//! Removes work that a precompiled header would make every pass do, and detects the sources that
//! need it after all.
//!
//! libstdc++'s non-template functions, such as `cyl_bessel_jf` and `stoi`, leave pending
//! instantiations that every pass performs at its end. These involve none of the user's types, so a
//! source can change them only by specialising the library. Other instantiations stay.

use bstr::ByteSlice;
use offcc_cc1::Meaning;

use crate::pass::Pass;
use crate::pch::{self, Lists};

const STRING_HEADERS: [&str; 3] =
    ["/bits/basic_string.h", "/bits/charconv.h", "/ext/string_conversions.h"];

/// Errors are ignored: an unknown layout leaves `lists` as they are, which only costs time.
pub(super) fn prune(header: &[u8], lists: &mut Lists, pass: &Pass) {
    if is_cuda_or_hip_device(pass) {
        let _ = pch::drop_needless_checks(header, lists);
    }
    // Debug information describes a class in full only if some function has needed it complete.
    if !pass.shows_system_warnings() && !pass.has_full_debug_info() {
        let _ = pch::drop_instantiations(header, lists, |user, template| {
            let is_for_strings =
                |name: &[u8]| STRING_HEADERS.iter().any(|it| name.ends_with_str(it));
            let is_special_function = user.ends_with(b"/bits/specfun.h")
                && template.contains_str("/tr1/")
                && template.ends_with(b".tcc");
            let is_string =
                is_cuda_or_hip_device(pass) && is_for_strings(user) && is_for_strings(template);
            template.contains_str("/c++/") && (is_special_function || is_string)
        });
    }
}

/// Whether this is a CUDA or HIP device pass without OpenMP. More can be pruned for those, because
/// their code has few undefined functions and `Preamble::check_ir` checks each one.
fn is_cuda_or_hip_device(pass: &Pass) -> bool {
    pass.has(Meaning::CudaDevice) && !pass.has(Meaning::OpenMpOption)
}

/// Whether `symbol` may be undefined only because its instantiation was pruned.
pub(super) fn may_be_pruned(pass: &Pass, symbol: &[u8]) -> bool {
    is_cuda_or_hip_device(pass) && is_in_libstdcxx(symbol)
}

/// Whether `symbol` lies in one of libstdc++'s namespaces.
fn is_in_libstdcxx(symbol: &[u8]) -> bool {
    symbol.strip_prefix(b"_Z").is_some_and(|name| {
        let name = name.trim_start_with(|it| "ZNKVRO".contains(it));
        name.starts_with(b"S") || name.starts_with(b"9__gnu_cxx")
    })
}

/// Whether `code` names a pruned special function, such as `std::__detail::__cyl_bessel_j<float>`.
pub(super) fn needs_special_function(code: &[u8]) -> bool {
    const SCOPE: &str = "8__detail";
    code.find_iter(SCOPE).any(|at| {
        super::words::split_name(&code[at + SCOPE.len()..]).is_some_and(|(name, rest)| {
            // `long double` is `e`, `g` or a vendor's type, by the target and its flags.
            let is_for_floats =
                matches!(rest, [b'I', b'f' | b'd' | b'e' | b'g', b'E', ..] | [b'I', b'u', ..]);
            name.starts_with(b"__") && is_for_floats
        })
    })
}
