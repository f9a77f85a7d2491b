//! `trimtab replay`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::output::{self, Format};
use crate::manifest::Program;
use crate::manifest::load::{self, Loader};
use crate::model::Role;
use crate::observe::dry_run::one_line;
use crate::observe::recording::{self, Contrast, Damage, Entry, Finding, Recording, Replay};

#[derive(clap::Args)]
pub struct Args {
    /// The directory that `run --record` wrote, or one file of records in it
    #[arg(value_name = "PATH")]
    path: PathBuf,
    /// Try these controllers in place of the recorded ones of their names
    #[arg(long, value_name = "DIR")]
    manifests: Vec<PathBuf>,
    /// Show every record with its id, not only the last of each object that was not identical
    #[arg(long)]
    list: bool,
    /// Print a case for `trimtab test` instead: of the record with this id, or the last reconcile of this key
    #[arg(long, value_name = "ID_OR_KEY", conflicts_with_all = ["list", "output"])]
    to_test: Option<String>,
    /// The form of the result
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    load: load::Options,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
enum Verdict {
    Identical,
    Unfit,
    Unrecorded,
    Different,
}

impl Verdict {
    const ALL: [Self; 4] = [Self::Identical, Self::Different, Self::Unrecorded, Self::Unfit];

    fn name(self) -> &'static str {
        match self {
            Self::Identical => "identical",
            Self::Unfit => "unfit",
            Self::Unrecorded => "unrecorded",
            Self::Different => "different",
        }
    }
}

/// What came of one record.
#[derive(Serialize)]
struct Replayed {
    id: String,
    time: Timestamp,
    controller: String,
    #[serde(rename = "type")]
    occasion: &'static str,
    object: String,
    result: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    differences: Vec<Contrast>,
}

#[derive(Default)]
struct Tally {
    verdicts: BTreeMap<Verdict, usize>,
    /// Recorded calls of policies.
    decisions: BTreeMap<Role, usize>,
    /// Records of controllers that `--manifests` lacks, by name.
    skipped: BTreeMap<String, usize>,
    shown: Vec<Replayed>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let recording = Recording::open(&args.path)?;
    if let Some(wanted) = &args.to_test {
        return to_test(&recording, wanted, &args.manifests);
    }
    let loader = Loader::new(args.load)?;
    let programs = (!args.manifests.is_empty()).then(|| programs(&loader, &args.manifests)).transpose()?;
    let (mut replay, mut tally) = (Replay::new(&recording, &loader), Tally::default());
    let damage = recording.read(|entry| {
        let name = &entry.controller.name;
        match programs.as_ref().map(|programs| programs.iter().find(|program| program.manifest.name == *name)) {
            // The host alone dealt with this event. It is recorded for the sake of `--manifests`.
            None if entry.record.decisions.is_empty() => {}
            None => tally.add(&entry, replay.repeat(&entry)?, args.list),
            Some(Some(program)) => tally.add(&entry, recording::try_with(program, &entry)?, args.list),
            Some(None) => *tally.skipped.entry(name.clone()).or_default() += 1,
        }
        Ok(())
    });
    report(&damage);
    for (name, count) in &tally.skipped {
        output::note(format_args!("warning: the manifests have no controller {}; {count} skipped", one_line(name)));
    }
    ensure!(!tally.verdicts.is_empty(), "{} holds no record that can be replayed", args.path.display());

    let count = |verdict| tally.verdicts.get(&verdict).copied().unwrap_or_default();
    let ok = count(Verdict::Different) + count(Verdict::Unrecorded) == 0 && damage.iter().all(|one| one.cut_short);
    if args.output == Format::Json {
        let Tally { decisions, skipped, shown, .. } = &tally;
        let mut result =
            json!({"ok": ok, "decisions": decisions, "skipped": skipped, "damage": damage, "records": shown});
        Verdict::ALL.into_iter().for_each(|verdict| result[verdict.name()] = count(verdict).into());
        output::print_json(&result)?;
    } else {
        tally.print_records(args.list)?;
        let counts = Verdict::ALL.map(|verdict| format!("{} {}", count(verdict), verdict.name())).join(", ");
        let [records, decisions]: [usize; 2] = [tally.verdicts.values().sum(), tally.decisions.values().sum()];
        output::print(format_args!("replayed {records} records with {decisions} decisions: {counts}"))?;
    }
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn programs(loader: &Loader, directories: &[PathBuf]) -> anyhow::Result<Vec<Arc<Program>>> {
    let loaded = loader.load_dirs(directories);
    loaded.problems.iter().for_each(|problem| output::note(format_args!("error: {problem}")));
    ensure!(loaded.problems.is_empty(), "the manifests cannot be loaded");
    Ok(loaded.programs)
}

fn report(damage: &[Damage]) {
    for Damage { file, line, lines, cause, cut_short } in damage {
        let more = if *lines > 1 { format!(", like {} more in this file", lines - 1) } else { String::new() };
        output::note(one_line(&match cut_short {
            true => format!("warning: {file}:{line}: the last record is cut short, as when a host is killed; skipped"),
            false => format!("error: {file}:{line}: damaged record skipped{more}: {cause}"),
        }));
    }
}

impl Tally {
    fn add(&mut self, entry: &Entry, finding: Finding, show_all: bool) {
        let (result, reason, differences) = match finding {
            Finding::Identical => (Verdict::Identical, None, Vec::new()),
            Finding::Different(contrasts) => (Verdict::Different, None, contrasts),
            Finding::Unrecorded(why) => (Verdict::Unrecorded, Some(why), Vec::new()),
            Finding::Unfit(why) => (Verdict::Unfit, Some(why), Vec::new()),
        };
        *self.verdicts.entry(result).or_default() += 1;
        entry.record.decisions.iter().for_each(|decision| *self.decisions.entry(decision.role).or_default() += 1);
        if show_all || result != Verdict::Identical {
            let (id, time, controller) = (entry.id.clone(), entry.record.time, entry.controller.name.clone());
            let (occasion, object) = (if entry.is_event() { "event" } else { "reconcile" }, entry.subject());
            self.shown.push(Replayed { id, time, controller, occasion, object, result, reason, differences });
        }
    }

    fn print_records(&self, show_all: bool) -> anyhow::Result<()> {
        let mut alike = BTreeMap::<_, (usize, &Replayed)>::new();
        for (index, one) in self.shown.iter().enumerate() {
            let group =
                (if show_all { index } else { 0 }, one.result, &one.controller, &one.object, one.occasion, &one.reason);
            alike.entry(group).and_modify(|known| *known = (known.0 + 1, one)).or_insert((1, one));
        }
        for (count, Replayed { id, time, controller, occasion, object, result, reason, differences }) in
            alike.into_values()
        {
            let earlier = if count > 1 { format!(", and {} earlier", count - 1) } else { String::new() };
            let (result, time) = (result.name(), time.strftime("%FT%TZ"));
            output::print(one_line(&format!(
                "{result}: {occasion} of {object}  [{controller}, {time}, {id}{earlier}]"
            )))?;
            reason.iter().try_for_each(|reason| output::print(format_args!("    {}", one_line(reason))))?;
            for Contrast { what, fields } in differences {
                output::print(format_args!("    {}", one_line(what)))?;
                fields.iter().try_for_each(|field| output::print(format_args!("{field:6}")))?;
            }
        }
        Ok(())
    }
}

fn to_test(recording: &Recording, wanted: &str, manifests: &[PathBuf]) -> anyhow::Result<ExitCode> {
    let (mut by_id, mut by_key) = (BTreeMap::new(), None);
    report(&recording.read(|entry| {
        if !entry.is_event() && entry.key.to_string() == wanted {
            by_key = Some(entry);
        } else if wanted.len() >= 4 && entry.id.starts_with(wanted) {
            by_id.insert(entry.id.clone(), entry);
        }
        Ok(())
    }));
    ensure!(by_key.is_some() || by_id.len() < 2, "several ids start with {wanted}; give more of it");
    let entry = by_key.or(by_id.into_values().next());
    let entry = entry.with_context(|| format!("no record has the id or the key `{wanted}`; --list shows them all"))?;
    let mut paths = Vec::from_iter(manifests.iter().map(|path| path.display().to_string()));
    paths.extend(manifests.is_empty().then(|| ".".to_owned()));
    output::print(recording::to_test(&entry, &paths)?.trim_end())?;
    Ok(ExitCode::SUCCESS)
}
