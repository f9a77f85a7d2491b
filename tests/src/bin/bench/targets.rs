//! What trimtab aims for, held against whatever a run has measured.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::contestant::Contestant::{self, Kopf, Trimtab, Tuned, Typed};
use crate::contestant::{Job, Language, MANY_CONTROLLERS, NEIGHBOURS, ONE_OWNER_PODS, Variant};
use crate::results::{Column, Measure, Results, Scenario, Table};

/// In the order of the report's rows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    AllRestarts,
    LoneChange,
    Converging,
    Burst(Job),
    Memory,
    OneOwner,
    ReviewCpu,
    ReviewTail,
    Reconcile(Language),
    /// This and the rest are in the second table.
    Other(Measure),
    PerPod(Job),
    PerController,
    TenTimes(Measure),
    Crowded(Measure),
}

impl Target {
    pub fn is_main(self) -> bool {
        !matches!(self, Self::Other(_) | Self::PerPod(_) | Self::PerController | Self::TenTimes(_) | Self::Crowded(_))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pods = |job: &Job| if *job == Job::WholePods { "whole Pods" } else { "named fields" };
        match self {
            Self::AllRestarts => f.write_str("CPU per event when all are restarts"),
            Self::LoneChange => f.write_str("CPU for a lone change, in each job"),
            Self::Converging => f.write_str("CPU to converge, at each size"),
            Self::Burst(job) => write!(f, "CPU per event in a burst, with {}", pods(job)),
            Self::Memory => f.write_str("Resident memory, in each job and at each size"),
            Self::OneOwner => write!(f, "CPU for one restart below an owner of {} Pods", ONE_OWNER_PODS[1]),
            Self::ReviewCpu => f.write_str("CPU for an admission review"),
            Self::ReviewTail => f.write_str("Time for an admission review, p99"),
            Self::Reconcile(language) => write!(f, "CPU for a reconcile with fresh state, in {language}"),
            Self::Other(measure) => f.write_str(&capitalised(measure.name())),
            Self::PerPod(job) => write!(f, "Memory per further Pod, with {}", pods(job)),
            Self::PerController => write!(f, "Memory for each of {MANY_CONTROLLERS} controllers on the same kinds"),
            Self::TenTimes(measure) => write!(f, "Ten times the objects: {}", measure.name()),
            Self::Crowded(measure) => write!(f, "Beside {NEIGHBOURS} that misbehave: {}", measure.name()),
        }
    }
}

impl Serialize for Target {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

fn capitalised(text: &str) -> String {
    text[..1].to_uppercase() + &text[1..]
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    pub target: Target,
    pub scenario: String,
    pub measure: String,
    pub at_most: f64,
    pub unit: String,
    pub measured: f64,
    pub met: bool,
}

const CPU: &[(Contestant, f64)] = &[(Typed, 0.5), (Tuned, 1.25), (Kopf, 0.1)];

struct Judge<'a> {
    results: &'a Results,
    table: Table,
    verdicts: &'a mut Vec<Verdict>,
}

pub fn judge(results: &Results) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    for table in results.tables() {
        let mut judge = Judge { results, table, verdicts: &mut verdicts };
        match table {
            Table::Job(scenario) => judge.job(scenario),
            Table::Admission => judge.admission(),
            Table::Languages => judge.languages(),
        }
    }
    verdicts
}

impl Judge<'_> {
    fn limit(&mut self, target: Target, measure: impl ToString, at_most: f64, unit: &str, measured: Option<f64>) {
        self.verdicts.extend(measured.map(|measured| Verdict {
            target,
            scenario: self.table.to_string(),
            measure: measure.to_string(),
            at_most,
            unit: unit.to_owned(),
            measured,
            met: measured <= at_most,
        }));
    }

    fn ours(&self, measure: Measure) -> Option<f64> {
        self.results.median(self.table, measure, Trimtab)
    }

    fn against(&mut self, target: Target, measure: Measure, peer: impl Into<Column>, factor: f64) {
        let (peer, mut table) = (peer.into(), self.table);
        if let Table::Job(scenario) = &mut table {
            scenario.variant = Variant::Usual;
        }
        let theirs = self.results.median(table, measure, peer);
        self.limit(target, measure, factor, &format!(" × {peer}"), ratio(self.ours(measure), theirs));
    }

    fn against_each(&mut self, measure: Measure, peers: &[(Contestant, f64)]) {
        for (peer, factor) in peers {
            self.against(Target::Other(measure), measure, *peer, *factor);
        }
    }

    fn job(&mut self, scenario: Scenario) {
        if scenario.variant == Variant::Usual {
            self.against(Target::Memory, Measure::Resident, Tuned, 1.0);
            self.against(Target::LoneChange, Measure::CpuPerChange, Tuned, 1.1);
            self.against(Target::Converging, Measure::CpuAtStart, Tuned, 1.0);
        }
        let is_alike = |other: &Scenario| Scenario { objects: scenario.objects, ..*other } == scenario;
        match self.results.scenarios().into_iter().filter(is_alike).min() {
            _ if scenario.variant == Variant::Crowded => self.isolation(),
            _ if scenario.variant == Variant::OneOwner => self.one_owner(scenario),
            _ if !scenario.replayed => self.real(scenario),
            Some(smallest) if smallest != scenario => self.growth(scenario, smallest),
            _ => self.replayed(scenario),
        }
    }

    fn real(&mut self, scenario: Scenario) {
        if scenario.job == Job::PodRestart {
            self.against_each(Measure::Resident, &[(Typed, 0.25)]);
            self.against_each(Measure::PeakAtStart, &[(Typed, 0.5)]);
        }
        self.against_each(Measure::StartUp, &[(Typed, 1.0)]);
        self.against_each(Measure::Median, &[(Typed, 1.1)]);
        self.against_each(Measure::Tail, &[(Typed, 1.1)]);
        self.against_each(Measure::InBacklog, &[(Typed, 0.1)]);
        for (measure, most, unit) in [
            (Measure::Idle, 0.2, "% of a core"),
            (Measure::WritesConverged, 0.0, ""),
            (Measure::WritesAfterRestart, 0.0, ""),
        ] {
            self.limit(Target::Other(measure), measure, most, unit, self.ours(measure));
        }
    }

    fn isolation(&mut self) {
        for (crowded, alone) in [(Measure::Median, Measure::MedianAlone), (Measure::Tail, Measure::TailAlone)] {
            self.limit(Target::Crowded(crowded), crowded, 3.0, " × alone", ratio(self.ours(crowded), self.ours(alone)));
        }
        let rest = || Some(self.ours(Measure::Peak)? - self.ours(Measure::Caches)? - self.ours(Measure::CallMemory)?);
        let unit = " MiB beyond the caches and `--call-memory`";
        self.limit(Target::Crowded(Measure::Peak), Measure::Peak, 64.0, unit, rest());
    }

    fn one_owner(&mut self, scenario: Scenario) {
        let [few, many] = ONE_OWNER_PODS;
        if scenario.objects == many {
            let with_few = self.results.median(Scenario { objects: few, ..scenario }, Measure::CpuPerChange, Trimtab);
            let grown = ratio(self.ours(Measure::CpuPerChange), with_few);
            self.limit(Target::OneOwner, Measure::CpuPerChange, 3.0, &format!(" × that of {few}"), grown);
        }
    }

    fn replayed(&mut self, scenario: Scenario) {
        match scenario.variant {
            Variant::Usual => {
                let factor = if scenario.job == Job::PodRestart { 0.7 } else { 1.0 };
                self.against(Target::Burst(scenario.job), Measure::CpuPerEvent, Tuned, factor);
                self.against(Target::AllRestarts, Measure::CpuPerRestart, Tuned, 1.0);
                if scenario.job == Job::PodRestart {
                    self.against_each(Measure::PeakInRelist, &[(Typed, 0.5)]);
                }
                self.against_each(Measure::CpuPerEvent, CPU);
                self.against_each(Measure::CpuPerRestart, CPU);
            }
            Variant::Uncompiled => self.against_each(Measure::PeakAtStart, &[(Typed, 0.5)]),
            Variant::ManyControllers => {
                let usual = Scenario { variant: Variant::Usual, ..scenario };
                let both = self.ours(Measure::Resident).zip(self.results.median(usual, Measure::Resident, Trimtab));
                let each = both.map(|(many, one)| (many - one) / (MANY_CONTROLLERS - 1) as f64);
                self.limit(Target::PerController, "memory per further controller", 1.0, " MiB", each);
                let watches = Measure::WatchesPerKind;
                self.limit(Target::Other(watches), watches, 1.0, "", self.ours(watches));
            }
            Variant::Tracked | Variant::OneOwner | Variant::Crowded => {}
        }
    }

    fn growth(&mut self, scenario: Scenario, smallest: Scenario) {
        let results = self.results;
        if scenario.objects == 10 * smallest.objects {
            for (measure, factor) in [(Measure::Resident, 11.0), (Measure::CpuPerEvent, 1.3)] {
                let grown = ratio(self.ours(measure), results.median(smallest, measure, Trimtab));
                self.limit(Target::TenTimes(measure), measure, factor, " × that at a tenth of the size", grown);
            }
        }
        let resident = |scenario: Scenario, who: Contestant| results.median(scenario, Measure::Resident, who);
        let further = |who| Some(resident(scenario, who)? - resident(smallest, who)?);
        let peers: &[_] =
            if scenario.job == Job::PodRestart { &[(Typed, 0.1), (Tuned, 1.25)] } else { &[(Typed, 0.2)] };
        for (peer, factor) in peers {
            let measured = ratio(further(Trimtab), further(*peer));
            self.limit(
                Target::PerPod(scenario.job),
                "memory per further Pod",
                *factor,
                &format!(" × {peer}"),
                measured,
            );
        }
    }

    fn admission(&mut self) {
        self.against(Target::ReviewCpu, Measure::CpuPerReview, Column::Opa, 0.25);
        self.against(Target::ReviewTail, Measure::ReviewTail, Column::Opa, 1.0);
    }

    fn languages(&mut self) {
        let results = self.results;
        let cpu = |language: Language| results.median(Table::Languages, Measure::CpuPerReconcile, language);
        for language in Language::ALL.into_iter().filter(|language| *language != Language::Rust) {
            let (measure, measured) =
                (format!("CPU per reconcile in {language}"), ratio(cpu(language), cpu(Language::Rust)));
            self.limit(Target::Reconcile(language), measure, 10.0, " × Rust", measured);
        }
    }
}

fn ratio(ours: Option<f64>, theirs: Option<f64>) -> Option<f64> {
    Some(ours? / theirs?)
}
