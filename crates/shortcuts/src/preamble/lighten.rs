//! Takes work off a precompiled header that no pass needs, and tells when one did after all.
//!
//! libstdc++'s plain functions, such as `cyl_bessel_jf` and `stoi`, ask for instances of its own
//! templates, which every pass makes at its end. They hold none of the user's types, so nothing that
//! a source may declare can change them. Other instances stay, because something could.

use bstr::ByteSlice;
use offcc_formats::bitcode::precompiled;

use crate::pass::Pass;

const STRING_HEADERS: [&str; 3] =
    ["/bits/basic_string.h", "/bits/charconv.h", "/ext/string_conversions.h"];

/// A layout that is not known leaves `header` as it is, and only costs time.
pub(super) fn lighten(header: &mut [u8], pass: &Pass) {
    // Only on a device is each function that goes missing a suspect.
    if pass.order.has("-fcuda-is-device") && pass.order.find(&["-fopenmp"]).is_none() {
        let _ = precompiled::drop_idle_checks(header);
    }
    if pass.order.find(&["-Wsystem-headers"]).is_none() {
        let _ = precompiled::drop_instantiations(header, |user, template| {
            let is_for_strings =
                |name: &[u8]| STRING_HEADERS.iter().any(|it| name.ends_with_str(it));
            let is_special_function = user.ends_with(b"/bits/specfun.h")
                && template.contains_str("/tr1/")
                && template.ends_with(b".tcc");
            let is_string = pass.is_device() && is_for_strings(user) && is_for_strings(template);
            template.contains_str("/c++/") && (is_special_function || is_string)
        });
    }
}

/// Whether `code`, as text or bitcode, names one such as `std::__detail::__cyl_bessel_j<float>`.
pub(super) fn needs_special_function(code: &[u8]) -> bool {
    const SCOPE: &str = "8__detail";
    code.find_iter(SCOPE).any(|at| {
        super::text::split_name(&code[at + SCOPE.len()..]).is_some_and(|(name, rest)| {
            name.starts_with(b"__") && matches!(rest, [b'I', b'f' | b'd' | b'e', b'E', ..])
        })
    })
}
