//! Takes work off a precompiled header that no pass needs, and tells when one did after all.
//!
//! libstdc++'s plain functions, such as `cyl_bessel_jf` and `stoi`, ask for instances of its own
//! templates, which every pass makes at its end. They hold none of the user's types, so a source
//! can change them only by specialising the library. Other instances stay.

use bstr::ByteSlice;
use offcc_cc1::Meaning;

use crate::pass::Pass;
use crate::pch::{self, Lists};

const STRING_HEADERS: [&str; 3] =
    ["/bits/basic_string.h", "/bits/charconv.h", "/ext/string_conversions.h"];

/// A layout that is not known leaves `lists` as they are, and only costs time.
pub(super) fn lighten(header: &[u8], lists: &mut Lists, pass: &Pass) {
    if is_for_kernels(pass) {
        let _ = pch::drop_idle_checks(header, lists);
    }
    if !pass.shows_system_warnings() {
        let _ = pch::drop_instantiations(header, lists, |user, template| {
            let is_for_strings =
                |name: &[u8]| STRING_HEADERS.iter().any(|it| name.ends_with_str(it));
            let is_special_function = user.ends_with(b"/bits/specfun.h")
                && template.contains_str("/tr1/")
                && template.ends_with(b".tcc");
            let is_string =
                is_for_kernels(pass) && is_for_strings(user) && is_for_strings(template);
            template.contains_str("/c++/") && (is_special_function || is_string)
        });
    }
}

/// Only on a CUDA or HIP device is each function that goes missing a suspect, and few are.
pub(super) fn is_for_kernels(pass: &Pass) -> bool {
    pass.has(Meaning::CudaDevice) && !pass.has(Meaning::OpenMpOption)
}

/// Whether `symbol` lies in one of libstdc++'s namespaces.
pub(super) fn is_standard(symbol: &[u8]) -> bool {
    symbol.strip_prefix(b"_Z").is_some_and(|name| {
        let name = name.trim_start_with(|it| "ZNKVRO".contains(it));
        name.starts_with(b"S") || name.starts_with(b"9__gnu_cxx")
    })
}

/// Whether `code` names one such as `std::__detail::__cyl_bessel_j<float>`.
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
