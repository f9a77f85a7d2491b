//! The figures of a run, which it keeps as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::ValueEnum;
use serde_json::{Value, json};
use trimtab_testbed::kinds::items;

use crate::contestant::{Contestant, Job, Language, MANY_CONTROLLERS, NEIGHBOURS, Variant};
use crate::{chart, report, targets, usage};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scenario {
    pub replayed: bool,
    pub job: Job,
    pub variant: Variant,
    pub objects: usize,
}

impl Scenario {
    fn parse(text: &str) -> Option<Self> {
        let objects = text.split(' ').nth(1)?.parse().ok()?;
        let job = Job::from_str(text.split(',').next()?, false).ok()?;
        let replayed = text.contains("replayed");
        let mut candidates = Variant::value_variants().iter().map(|&variant| Self { replayed, job, variant, objects });
        candidates.find(|scenario| scenario.to_string() == text)
    }
}

fn named<T: fmt::Display>(name: &Value, all: impl IntoIterator<Item = T>) -> Option<T> {
    all.into_iter().find(|one| *name == one.to_string())
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = if self.job == Job::HealthCheck { "providers" } else { "Pods" };
        write!(f, "{}, {} {}{noun}", self.job, self.objects, if self.replayed { "replayed " } else { "" })?;
        match self.variant {
            Variant::Usual => Ok(()),
            Variant::Uncompiled => f.write_str(", no code cached"),
            Variant::Tracked => f.write_str(", tracked reads"),
            Variant::ManyControllers => write!(f, ", {MANY_CONTROLLERS} controllers"),
            Variant::OneOwner => f.write_str(", one owner"),
            Variant::Crowded => write!(f, ", beside {NEIGHBOURS} that misbehave"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Job(Scenario),
    Admission,
    Languages,
}

impl Table {
    fn parse(name: &Value) -> Option<Self> {
        named(name, [Self::Admission, Self::Languages]).or_else(|| Scenario::parse(name.as_str()?).map(Self::Job))
    }
}

impl From<Scenario> for Table {
    fn from(scenario: Scenario) -> Self {
        Self::Job(scenario)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job(scenario) => scenario.fmt(f),
            Self::Admission => f.write_str("admission"),
            Self::Languages => f.write_str("budgets"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Column {
    Contestant(Contestant),
    Opa,
    Language(Language),
}

impl Column {
    fn absence(self) -> String {
        format!("The run leaves out {self}, since ")
    }

    fn parse(name: &Value) -> Option<Self> {
        let contestants = Contestant::value_variants().iter().copied().map(Self::Contestant);
        named(name, contestants.chain([Self::Opa]).chain(Language::ALL.map(Self::Language)))
    }
}

impl From<Contestant> for Column {
    fn from(contestant: Contestant) -> Self {
        Self::Contestant(contestant)
    }
}

impl From<Language> for Column {
    fn from(language: Language) -> Self {
        Self::Language(language)
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Contestant(contestant) => contestant.fmt(f),
            Self::Opa => f.write_str("OPA"),
            Self::Language(language) => language.fmt(f),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Measure {
    Module,
    FirstLoad,
    LaterLoad,
    PeakInFirstLoad,
    Resident,
    MappedFiles,
    PeakAtStart,
    PeakInRelist,
    Peak,
    Caches,
    CallMemory,
    StartUp,
    CpuAtStart,
    CpuPerEvent,
    CpuPerRestart,
    CpuPerChange,
    CpuPerReconcile,
    CpuPerReview,
    ReviewMedian,
    ReviewTail,
    Median,
    Tail,
    MedianAlone,
    TailAlone,
    InBacklog,
    Idle,
    WritesConverged,
    WritesAfterRestart,
    WatchesPerKind,
}

impl Measure {
    fn name_and_unit(self) -> (&'static str, Option<&'static str>) {
        let [mebibytes, seconds, milliseconds, microseconds] = ["MiB", "s", "ms", "µs"].map(Some);
        match self {
            Self::Module => ("module", Some("KiB")),
            Self::FirstLoad => ("CPU for the first load", seconds),
            Self::LaterLoad => ("CPU for a later load", seconds),
            Self::PeakInFirstLoad => ("peak while compiling", mebibytes),
            Self::Resident => ("resident memory", mebibytes),
            Self::MappedFiles => ("of which program files", mebibytes),
            Self::PeakAtStart => ("peak at start", mebibytes),
            Self::PeakInRelist => ("peak through a re-list", mebibytes),
            Self::Peak => ("peak", mebibytes),
            Self::Caches => ("its caches", mebibytes),
            Self::CallMemory => ("--call-memory", mebibytes),
            Self::StartUp => ("start to ready", milliseconds),
            Self::CpuAtStart => ("CPU to converge", milliseconds),
            Self::CpuPerEvent => ("CPU per event in a burst", microseconds),
            Self::CpuPerRestart => ("CPU per event if all are restarts", microseconds),
            Self::CpuPerChange => ("CPU per lone change", microseconds),
            Self::CpuPerReconcile => ("CPU per reconcile with fresh state", microseconds),
            Self::CpuPerReview => ("CPU per review", microseconds),
            Self::ReviewMedian => ("request to answer, p50", milliseconds),
            Self::ReviewTail => ("request to answer, p99", milliseconds),
            Self::Median => ("change to write, p50", milliseconds),
            Self::Tail => ("change to write, p99", milliseconds),
            Self::MedianAlone => ("change to write when alone, p50", milliseconds),
            Self::TailAlone => ("change to write when alone, p99", milliseconds),
            Self::InBacklog => ("change to write in the backlog", milliseconds),
            Self::Idle => ("idle", Some("% of a core")),
            Self::WritesConverged => ("writes when converged", None),
            Self::WritesAfterRestart => ("writes after a restart", None),
            Self::WatchesPerKind => ("watches per kind", None),
        }
    }

    pub fn name(self) -> &'static str {
        self.name_and_unit().0
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name_and_unit() {
            (name, Some(unit)) => write!(f, "{name}, {unit}"),
            (name, None) => f.write_str(name),
        }
    }
}

/// Interpolates between the two nearest samples.
pub fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    below + (above - below) * rank.fract()
}

/// About three significant digits.
pub fn rounded(value: f64) -> String {
    let decimals = match value.abs() {
        size if size >= 100.0 || value.fract() == 0.0 => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

type Cells = BTreeMap<Column, Vec<f64>>;

pub struct Results {
    samples: BTreeMap<(Table, Measure), Cells>,
    /// What a reader must know of the run, such as who was left out.
    notes: BTreeSet<String>,
    directory: PathBuf,
    started: Instant,
}

impl Results {
    pub fn new(directory: &Path) -> Self {
        fs::create_dir_all(directory).unwrap_or_else(|error| panic!("cannot create {}: {error}", directory.display()));
        Self {
            samples: BTreeMap::new(),
            notes: BTreeSet::new(),
            directory: directory.to_owned(),
            started: Instant::now(),
        }
    }

    /// Takes in the samples that an earlier run left in the directory.
    pub fn load(&mut self) {
        let path = self.directory.join("results.json");
        let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
        let earlier: Value = serde_json::from_str(&text).unwrap_or_default();
        let loaded = earlier["figures"].as_array().and_then(|figures| {
            figures.iter().try_for_each(|figure| {
                let row = (Table::parse(&figure["scenario"])?, *named(&figure["measure"], Measure::value_variants())?);
                let samples = serde_json::from_value(figure["samples"].clone()).ok()?;
                self.samples.entry(row).or_default().insert(Column::parse(&figure["contestant"])?, samples);
                Some(())
            })
        });
        assert!(loaded.is_some(), "{} does not hold this benchmark's results", path.display());
        self.notes.extend(items(&earlier["notes"]).iter().filter_map(Value::as_str).map(str::to_owned));
    }

    pub fn progress(&self, text: fmt::Arguments<'_>) {
        let seconds = self.started.elapsed().as_secs();
        eprintln!("{:2}:{:02} {text}", seconds / 60, seconds % 60);
    }

    pub fn note(&mut self, note: impl ToString) {
        if self.notes.insert(note.to_string()) {
            self.progress(format_args!("{}", note.to_string()));
        }
    }

    /// The note stays until a run that is added to this one has figures for that column.
    pub fn leave_out(&mut self, column: impl Into<Column>, cause: &str) {
        self.note(format!("{}{cause}.", column.into().absence()));
    }

    /// Saves everything so far, so that a run that is cut short loses only its last round.
    pub fn add(&mut self, table: impl Into<Table>, column: impl Into<Column>, figures: &[(Measure, f64)]) {
        let (table, column) = (table.into(), column.into());
        for (measure, value) in figures {
            self.samples.entry((table, *measure)).or_default().entry(column).or_default().push(*value);
        }
        self.notes.retain(|note| !note.starts_with(&column.absence()));
        self.progress(format_args!("{table}: {column} did the job correctly"));
        self.save();
    }

    pub fn save(&self) {
        for (name, text) in
            [("results.json", self.json()), ("results.md", report::markdown(self)), ("chart.svg", chart::draw(self))]
        {
            fs::write(self.directory.join(name), text).unwrap_or_else(|error| panic!("cannot write {name}: {error}"));
        }
    }

    pub fn notes(&self) -> &BTreeSet<String> {
        &self.notes
    }

    pub fn tables(&self) -> BTreeSet<Table> {
        self.samples.keys().map(|(table, _)| *table).collect()
    }

    pub fn scenarios(&self) -> BTreeSet<Scenario> {
        let scenario = |table| if let Table::Job(scenario) = table { Some(scenario) } else { None };
        self.tables().into_iter().filter_map(scenario).collect()
    }

    pub fn rows(&self, table: Table) -> impl Iterator<Item = (Measure, &Cells)> {
        self.samples.iter().filter(move |((of, _), _)| *of == table).map(|((_, measure), cells)| (*measure, cells))
    }

    pub fn median(&self, table: impl Into<Table>, measure: Measure, column: impl Into<Column>) -> Option<f64> {
        Some(quantile(self.samples.get(&(table.into(), measure))?.get(&column.into())?, 0.5))
    }

    pub fn json(&self) -> String {
        let figures = self.samples.iter().flat_map(|((scenario, measure), by_contestant)| {
            by_contestant.iter().map(move |(contestant, samples)| {
                let [least, median, most] = [0.0, 0.5, 1.0].map(|share| quantile(samples, share));
                json!({
                    "scenario": scenario.to_string(), "measure": measure.to_string(), "contestant": contestant.to_string(),
                    "median": median, "min": least, "max": most, "samples": samples,
                })
            })
        });
        let (figures, targets) = (figures.collect::<Value>(), targets::judge(self));
        format!(
            "{:#}",
            json!({"hardware": usage::hardware(), "notes": self.notes, "figures": figures, "targets": targets})
        )
    }
}
