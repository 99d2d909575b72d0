//! The report for people.

use std::io::{self, Write};

use super::{Report, Row, Total, demangled, printable};

pub(super) fn print(reports: &[Report], lists_images: bool, out: &mut dyn Write) -> io::Result<()> {
    for (index, report) in reports.iter().enumerate() {
        let gap = if index == 0 { "" } else { "\n" };
        let path = printable(&report.path.to_string_lossy());
        if report.rows.is_empty() {
            writeln!(out, "{gap}{path}: no GPU code")?;
            continue;
        }
        writeln!(out, "{gap}{path}:")?;
        if lists_images {
            print_images(report, out)?;
            writeln!(out)?;
        }
        print_totals(report, out)?;
        for requirement in &report.requirements {
            let answer = if requirement.is_met() { "yes" } else { "no" };
            writeln!(out, "  runs on {}: {answer}", requirement.gpu)?;
        }
    }
    Ok(())
}

fn print_images(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let cells = |(row, index): (&Row, usize)| {
        [
            index.to_string(),
            row.unit.to_string(),
            row.kind.into(),
            printable(&row.arch),
            row.format.into(),
            row.stored_size.to_string(),
            row.size.to_string(),
            row.compression.unwrap_or("none").into(),
            printable(row.member.as_deref().unwrap_or_default()),
        ]
    };
    let member = if report.rows[0].member.is_some() { "MEMBER" } else { "" };
    let titles = ["#", "UNIT", "KIND", "ARCH", "FORMAT", "STORED", "SIZE", "COMPRESSION", member];
    let columns = Columns::fitting(titles, b">><<<>><<", report.rows.iter().zip(1..).map(cells));
    columns.print(&titles, out)?;
    for (row, index) in report.rows.iter().zip(1..) {
        columns.print(&cells((row, index)), out)?;
        for kernel in row.kernels.iter().flatten() {
            writeln!(out, "      {}", printable(&demangled(kernel)))?;
        }
    }
    Ok(())
}

fn print_totals(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut all = Total::default();
    report.rows.iter().for_each(|row| all.add(row));
    let totals = report.totals().into_iter().chain([("total", all)]);
    let lines = totals.map(|(arch, Total { images, stored_size, size })| {
        [printable(arch), images.to_string(), stored_size.to_string(), size.to_string()]
    });
    let (titles, lines) = (["ARCH", "IMAGES", "STORED", "SIZE"], lines.collect::<Vec<_>>());
    let columns = Columns::fitting(titles, b"<>>>", lines.iter().cloned());
    columns.print(&titles, out)?;
    lines.iter().try_for_each(|line| columns.print(line, out))
}

struct Columns<const N: usize> {
    widths: [usize; N],
    /// Each column's alignment: `<` for left, `>` for right.
    alignments: &'static [u8; N],
}

impl<const N: usize> Columns<N> {
    /// A longer cell sticks out rather than widening every line.
    const WIDEST: usize = 40;

    fn fitting(
        titles: [&str; N],
        alignments: &'static [u8; N],
        lines: impl Iterator<Item = [String; N]>,
    ) -> Self {
        let mut widths = titles.map(str::len);
        for line in lines {
            for (width, cell) in widths.iter_mut().zip(line) {
                *width = cell.chars().count().clamp(*width, Self::WIDEST);
            }
        }
        Self { widths, alignments }
    }

    fn print(&self, cells: &[impl AsRef<str>; N], out: &mut dyn Write) -> io::Result<()> {
        let cells = cells.iter().map(AsRef::as_ref).zip(self.widths).zip(self.alignments);
        let padded = cells.map(|((cell, width), alignment)| match alignment {
            b'<' => format!("  {cell:<width$}"),
            _ => format!("  {cell:>width$}"),
        });
        writeln!(out, "{}", padded.collect::<String>().trim_end())
    }
}
