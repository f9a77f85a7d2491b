//! The results as Markdown: the main targets first, and the detail below them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use crate::results::{Results, quantile, rounded};
use crate::targets::{self, Target, Verdict};
use crate::usage;

pub fn markdown(results: &Results) -> String {
    let verdicts = targets::judge(results);
    let (main, other): (Vec<_>, Vec<_>) = verdicts.iter().partition(|verdict| verdict.target.is_main());
    let mut text = summary(&main);
    _ = writeln!(text, "On {}.", usage::hardware());
    for note in results.notes() {
        _ = writeln!(text, "{note}");
    }
    if !other.is_empty() {
        _ = write!(text, "\n## Other targets\n\n{}", summary(&other));
    } else {
        text.push('\n');
    }
    text.push_str("## Figures\n\nMedians, with the least and the most in brackets.\n");
    figures(&mut text, results);
    text.push_str("\n## Each target in each scenario\n\n");
    text.push_str("| scenario | measure | target | trimtab | |\n|---|---|---|--:|---|\n");
    for verdict @ Verdict { scenario, measure, measured, met, .. } in &verdicts {
        _ = writeln!(text, "| {scenario} | {measure} | {} | {} | {} |", limit(verdict), rounded(*measured), word(*met));
    }
    text
}

fn limit(verdict: &Verdict) -> String {
    format!("≤ {}{}", verdict.at_most, verdict.unit)
}

fn word(met: bool) -> &'static str {
    if met { "met" } else { "**missed**" }
}

/// A row for each target, with the range over its scenarios. It is met only if it is met in all.
fn summary(verdicts: &[&Verdict]) -> String {
    let mut rows = BTreeMap::<(Target, String), Vec<&Verdict>>::new();
    for verdict in verdicts {
        rows.entry((verdict.target, limit(verdict))).or_default().push(verdict);
    }
    if rows.is_empty() {
        return String::new();
    }
    let mut text = "| measure | target | measured | |\n|---|---|--:|---|\n".to_owned();
    for ((target, limit), verdicts) in rows {
        let measured: Vec<_> = verdicts.iter().map(|verdict| verdict.measured).collect();
        let [least, most] = [0.0, 1.0].map(|share| rounded(quantile(&measured, share)));
        let range = if least == most { least } else { format!("{least} to {most}") };
        _ = writeln!(text, "| {target} | {limit} | {range} | {} |", word(verdicts.iter().all(|verdict| verdict.met)));
    }
    text + "\n"
}

fn figures(text: &mut String, results: &Results) {
    for table in results.tables() {
        let columns: BTreeSet<_> = results.rows(table).flat_map(|(_, cells)| cells.keys()).collect();
        let names: Vec<_> = columns.iter().map(ToString::to_string).collect();
        _ = writeln!(text, "\n| {table} | {} |\n|---{}|", names.join(" | "), "|--:".repeat(columns.len()));
        for (measure, cells) in results.rows(table) {
            let cells = columns.iter().map(|column| cells.get(column).map_or(String::new(), |samples| cell(samples)));
            _ = writeln!(text, "| {measure} | {} |", cells.collect::<Vec<_>>().join(" | "));
        }
    }
}

fn cell(samples: &[f64]) -> String {
    let [least, median, most] = [0.0, 0.5, 1.0].map(|share| rounded(quantile(samples, share)));
    if least == most { median } else { format!("{median} ({least}–{most})") }
}
