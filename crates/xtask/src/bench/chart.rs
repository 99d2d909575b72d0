//! Draws the scenarios' times as SVG: a panel of bars for each scenario and set of flags.

use std::fmt::Write;

use anyhow::{Context, Result, ensure};

use super::corpus::Build;
use super::timing::Timing;
use crate::harness::cores;

const MARGIN: usize = 20;
const HEADING: usize = 68;
const PANEL_WIDTH: usize = 430;
const LABEL_WIDTH: usize = 110;
const LONGEST_BAR: f64 = 200.0;
const LINE: usize = 20;

/// The scenarios, from top to bottom. A hit is too short for a bar.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Row {
    Project,
    Kernel,
    Host,
    OneFile,
}

struct Panel {
    row: Row,
    column: usize,
    title: String,
    timings: Vec<Timing>,
}

#[derive(Default)]
pub(super) struct Chart(Vec<Panel>);

impl Chart {
    pub(super) fn add(&mut self, row: Row, title: &str, build: Build, timings: Vec<Timing>) {
        let title = format!("{title}, {}", build.level());
        self.0.push(Panel { row, column: build.debug.into(), title, timings });
        self.0.sort_by_key(|panel| panel.row);
    }

    pub(super) fn draw(&self) -> Result<String> {
        ensure!(!self.0.is_empty(), "--chart draws the cache's scenarios, and none of them ran");
        let (mut body, mut height) = (String::new(), HEADING + MARGIN);
        for row in self.0.chunk_by(|one, other| one.row == other.row) {
            let timings = row.iter().flat_map(|panel| &panel.timings);
            let longest = timings.map(|timing| timing.wall.median()).fold(0.0, f64::max);
            row.iter().try_for_each(|panel| panel.draw(&mut body, height, longest))?;
            height += LINE * (2 + row.iter().map(|panel| panel.timings.len()).max().unwrap_or(0));
        }
        let width = 2 * MARGIN + 2 * PANEL_WIDTH;
        let cores = cores();
        Ok(format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#1f2328">
<title>Compile times of offcc and its peers</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="{MARGIN}" y="32" font-size="17" font-weight="bold">Compiling CUDA on {cores} cores</text>
<text x="{MARGIN}" y="52" fill="#59636e">Median time, and speed over Clang. Shorter is better. Each row of panels has its own scale.</text>
{body}</svg>
"##
        ))
    }
}

impl Panel {
    fn draw(&self, svg: &mut String, top: usize, longest: f64) -> Result<()> {
        let left = MARGIN + self.column * PANEL_WIDTH;
        writeln!(svg, r#"<text x="{left}" y="{top}" font-weight="bold">{}</text>"#, self.title)?;
        let clang = self.timings.iter().find(|timing| timing.name == "Clang");
        let clang = clang.context("a panel lacks Clang")?.wall.median();
        for (index, Timing { name, wall, .. }) in self.timings.iter().enumerate() {
            let (x, y) = (left + LABEL_WIDTH, top + LINE * (index + 1));
            let length = (LONGEST_BAR * wall.median() / longest).max(1.0);
            let colour = match name.as_str() {
                "offcc" => "#0969da",
                other if other.starts_with("offcc") => "#80b8f5",
                _ => "#afb8c1",
            };
            let speed = clang / wall.median();
            let digits = usize::from(speed < 10.0);
            let mut label = wall.show_median();
            if name != "Clang" {
                write!(label, " ({speed:.digits$}x)")?;
            }
            let (bar_top, end) = (y - 11, x as f64 + length + 6.0);
            writeln!(svg, r#"<text x="{left}" y="{y}">{name}</text>"#)?;
            write!(svg, r#"<rect x="{x}" y="{bar_top}" width="{length:.1}" height="14" "#)?;
            writeln!(svg, r#"fill="{colour}"/><text x="{end:.1}" y="{y}">{label}</text>"#)?;
        }
        Ok(())
    }
}

#[test]
fn a_row_of_panels_shares_one_scale() {
    use crate::language::Language;
    let timing =
        |(name, seconds)| Timing { wall: [seconds].into_iter().collect(), ..Timing::named(name) };
    let mut chart = Chart::default();
    assert!(chart.draw().is_err());
    for (debug, offcc, clang) in [(false, 1.0, 4.0), (true, 4.0, 8.0)] {
        let build = Build { language: Language::Cuda, debug, archs: &[] };
        chart.add(
            Row::Kernel,
            "Edit",
            build,
            [("offcc", offcc), ("Clang", clang)].map(timing).into(),
        );
    }
    let svg = chart.draw().unwrap();
    assert!(svg.contains("1.00 s (4.0x)") && svg.contains("4.00 s (2.0x)"), "{svg}");
    let widths = ["25.0", "100.0", "200.0"].map(|w| svg.matches(&format!("width=\"{w}\"")).count());
    assert_eq!(widths, [1, 2, 1]);
}
