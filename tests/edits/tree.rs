//! The source tree, and the edits that can be made to it.
//!
//! In a template, `$name:a|b$` is a spot that an edit switches between `a` and `b`. A name that
//! starts with `!` marks a spot that breaks the build. `@@` is the name of the unit.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use offcc_testkit::Sandbox;

pub(crate) const UNITS: [&str; 3] = ["a", "b", "c"];

macro_rules! templates {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("tree/", $path)))),*] };
}

const HEADERS: [(&str, &str); 7] = templates![
    "system/runtime.h",
    "include/common.h",
    "include/tuning.h",
    "include/device_only.h",
    "include/host_only.h",
    "include/unguarded.h",
    "src/unit.h"
];
/// Absent at first. Each shadows a header, or changes a `__has_include`.
const LATECOMERS: [(&str, &str); 3] =
    templates!["first/tuning.h", "src/common.h", "include/optional.h"];
const SOURCES: [(&str, &str); 2] = templates!["src/unit.cu", "src/unit.cpp"];

struct Spot {
    name: &'static str,
    choices: Vec<&'static str>,
    chosen: usize,
    text_after: &'static str,
}

struct Source {
    path: String,
    unit: &'static str,
    start: &'static str,
    spots: Vec<Spot>,
    present: bool,
}

impl Source {
    fn new((path, template): (&str, &'static str), unit: &'static str) -> Self {
        let parts = Vec::from_iter(template.split('$'));
        let spots = parts[1..].chunks(2).map(|pair| {
            let (name, choices) = pair[0].split_once(':').unwrap();
            Spot { name, choices: choices.split('|').collect(), chosen: 0, text_after: pair[1] }
        });
        let path = if unit.is_empty() { path.into() } else { path.replace("unit", unit) };
        Self { path, unit, start: parts[0], spots: spots.collect(), present: true }
    }

    fn text(&self) -> String {
        let spots = self.spots.iter();
        let rest =
            spots.map(|spot| spot.choices[spot.chosen].replace("\\n", "\n") + spot.text_after);
        (self.start.to_owned() + &rest.collect::<String>()).replace("@@", self.unit)
    }

    fn save(&self, sandbox: &Sandbox) {
        if self.present {
            sandbox.write(&self.path, self.text());
        } else {
            fs::remove_file(sandbox.path(&self.path)).unwrap();
        }
    }

    fn is_header(&self) -> bool {
        self.unit.is_empty()
    }
}

pub(crate) struct Tree<'a> {
    sandbox: &'a Sandbox,
    files: Vec<Source>,
}

impl<'a> Tree<'a> {
    pub(crate) fn new(sandbox: &'a Sandbox) -> Self {
        let mut files = Vec::from(HEADERS.map(|header| Source::new(header, "")));
        files.extend(UNITS.iter().flat_map(|unit| SOURCES.map(|source| Source::new(source, unit))));
        files.iter().for_each(|file| file.save(sandbox));
        // A preamble is built only for large headers.
        sandbox.write("system/bulk.h", format!("#pragma once\n/*{}*/\n", " ".repeat(200_000)));
        files.extend(LATECOMERS.map(|header| Source { present: false, ..Source::new(header, "") }));
        Self { sandbox, files }
    }

    /// Switches a spot of `source`.
    pub(crate) fn edit_source(&mut self, rng: &mut Rng, source: &str) -> String {
        self.switch(rng, |file, _| file.path == source).unwrap()
    }

    pub(crate) fn edit_host_code(&mut self, rng: &mut Rng, source: &str) -> String {
        let is_host = |spot: &Spot| ["host code", "comment", "last comment"].contains(&spot.name);
        self.switch(rng, |file, spot| file.path == source && is_host(spot)).unwrap()
    }

    pub(crate) fn edit_header(&mut self, rng: &mut Rng) -> String {
        self.switch(rng, |file, spot| file.is_header() && !spot.name.starts_with('!')).unwrap()
    }

    pub(crate) fn break_header(&mut self, rng: &mut Rng) -> String {
        self.switch(rng, |_, spot| spot.name.starts_with('!')).unwrap()
    }

    /// Undoes [`Self::break_header`], if there is anything to undo.
    pub(crate) fn repair(&mut self) -> Option<String> {
        self.files.iter_mut().find_map(|file| {
            let mut spots = file.spots.iter_mut();
            spots.find(|spot| spot.name.starts_with('!') && spot.chosen != 0)?.chosen = 0;
            file.save(self.sandbox);
            Some(format!("repair {}", file.path))
        })
    }

    fn switch(&mut self, rng: &mut Rng, wanted: impl Fn(&Source, &Spot) -> bool) -> Option<String> {
        let mut places = Vec::new();
        for (position, file) in self.files.iter().enumerate() {
            let spots = (0..file.spots.len()).filter(|&spot| wanted(file, &file.spots[spot]));
            places.extend(spots.map(|spot| (position, spot)));
        }
        let (file, spot) = rng.choice(places)?;
        let file = &mut self.files[file];
        let spot = &mut file.spots[spot];
        spot.chosen = (spot.chosen + rng.usize(1..spot.choices.len())) % spot.choices.len();
        let mut what = format!("{} of {} becomes choice {}", spot.name, file.path, spot.chosen);

        let path = self.sandbox.path(&file.path);
        let date = fs::metadata(&path).unwrap().modified().unwrap();
        file.save(self.sandbox);
        // Most edits keep the size as well.
        if rng.u8(..4) == 0 {
            File::open(path).unwrap().set_modified(date).unwrap();
            what += ", keeping the date";
        }
        Some(what)
    }

    pub(crate) fn add_or_remove_header(&mut self, rng: &mut Rng) -> String {
        let file = rng.choice(self.files.iter_mut().rev().take(LATECOMERS.len())).unwrap();
        file.present = !file.present;
        file.save(self.sandbox);
        format!("{} {}", if file.present { "add" } else { "remove" }, file.path)
    }

    pub(crate) fn change_date(&self, rng: &mut Rng, source: &str) -> String {
        let path = self.pick(rng, source);
        let days = rng.u64(..30_000);
        let date = SystemTime::UNIX_EPOCH + Duration::from_secs(days * 86_400);
        File::open(self.sandbox.path(path)).unwrap().set_modified(date).unwrap();
        format!("date {path} to day {days}")
    }

    pub(crate) fn replace_by_copy(&self, rng: &mut Rng, source: &str) -> String {
        let path = self.pick(rng, source);
        fs::copy(self.sandbox.path(path), self.sandbox.path("copy")).unwrap();
        fs::rename(self.sandbox.path("copy"), self.sandbox.path(path)).unwrap();
        format!("replace {path} by a copy")
    }

    /// The source itself half of the time, else a header.
    fn pick<'s>(&self, rng: &mut Rng, source: &'s str) -> &'s str {
        if rng.bool() { source } else { rng.choice(HEADERS).unwrap().0 }
    }

    /// All that a compile of `source` can see of the tree.
    pub(crate) fn state(&self, source: &str, has_dates: bool) -> BTreeSet<String> {
        let files = self.files.iter().filter(|file| file.present);
        let seen = files.filter(|file| file.is_header() || file.path == source);
        let mut state: BTreeSet<_> =
            seen.clone().map(|file| file.path.clone() + &file.text()).collect();
        // `ptxas` writes the sources' dates into line tables.
        let date = |file: &Source| fs::metadata(self.sandbox.path(&file.path)).unwrap().mtime();
        state
            .extend(seen.filter(|_| has_dates).map(|file| format!("{} {}", file.path, date(file))));
        // OpenMP names its kernels after the inode.
        if source.ends_with(".cpp") {
            state.insert(fs::metadata(self.sandbox.path(source)).unwrap().ino().to_string());
        }
        state
    }
}
