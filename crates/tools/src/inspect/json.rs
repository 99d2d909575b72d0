//! The report for scripts. Each image is built and printed alone, since there may be very many.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::{Report, Row, demangled};

pub(super) fn print(reports: &[Report], lists_images: bool, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{{\"files\":[")?;
    for (index, report) in reports.iter().enumerate() {
        let path = json!(report.path.to_string_lossy());
        write!(out, "{}\n{{\"path\":{path}", if index == 0 { "" } else { "," })?;
        let totals = report.totals().into_iter().map(|(arch, total)| {
            json!({
                "arch": arch,
                "images": total.images,
                "stored_size": total.stored_size,
                "size": total.size,
            })
        });
        let requirements = report.requirements.iter().map(|requirement| {
            json!({
                "gpu": requirement.gpu.to_string(),
                "met": requirement.is_met(),
                "lacking_units": requirement.lacking(),
                "unlinked_kernels": requirement.unlinked(),
            })
        });
        if lists_images {
            print_array("images", report.rows.iter().zip(1..).map(image), out)?;
        }
        print_array("totals", totals, out)?;
        print_array("requirements", requirements, out)?;
        write!(out, "}}")?;
    }
    writeln!(out, "]}}")
}

fn print_array(
    key: &str,
    items: impl Iterator<Item = Value>,
    out: &mut dyn Write,
) -> io::Result<()> {
    write!(out, ",\n\"{key}\":[")?;
    for (index, item) in items.enumerate() {
        write!(out, "{}\n  {item}", if index == 0 { "" } else { "," })?;
    }
    write!(out, "]")
}

fn image((row, index): (&Row, usize)) -> Value {
    let mut image = json!({
        "index": index,
        "unit": row.unit,
        "member": row.member,
        "kind": row.kind,
        "container": row.container,
        "triple": row.triple,
        "arch": row.arch,
        "format": row.format,
        "compression": row.compression,
        "offset": row.offset,
        "stored_size": row.stored_size,
        "size": row.size,
    });
    if let Some(kernels) = &row.kernels {
        let kernel = |symbol: &String| json!({ "name": demangled(symbol), "symbol": symbol });
        image["kernels"] = kernels.iter().map(kernel).collect();
    }
    image
}
