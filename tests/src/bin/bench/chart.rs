//! The main figures as bars.

use std::fmt::Write;

use clap::ValueEnum;

use crate::contestant::{Contestant, Job, Variant};
use crate::results::{Measure, Results, rounded};

/// Whether the figure is from the replay, and which.
const PANELS: [(bool, Measure); 4] = [
    (false, Measure::Resident),
    (false, Measure::StartUp),
    (true, Measure::CpuPerEvent),
    (true, Measure::CpuPerRestart),
];
const WIDTH: usize = 400;
const HEIGHT: usize = 184;
const LONGEST_BAR: f64 = 250.0;

pub fn draw(results: &Results) -> String {
    let (width, height) = (2 * WIDTH, 2 * HEIGHT);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13">
<title>What pod-restart costs in trimtab and its peers. Shorter is better.</title>
<rect width="{width}" height="{height}" fill="#fff"/>
"##
    );
    for (index, (replayed, measure)) in PANELS.into_iter().enumerate() {
        let mut scenarios = results.scenarios().into_iter();
        let wanted = (replayed, Job::PodRestart, Variant::Usual);
        let Some(scenario) = scenarios.find(|one| (one.replayed, one.job, one.variant) == wanted) else { continue };
        let figure = |contestant: &Contestant| Some((*contestant, results.median(scenario, measure, *contestant)?));
        let bars: Vec<_> = Contestant::value_variants().iter().filter_map(figure).collect();
        let most = bars.iter().map(|(_, value)| *value).fold(0.0, f64::max);
        _ = writeln!(
            svg,
            r##"<g transform="translate({} {})"><text y="24" font-weight="bold">{measure}</text><text y="41" fill="#57606a">{scenario}</text>"##,
            index % 2 * WIDTH + 16,
            index / 2 * HEIGHT,
        );
        for (row, (contestant, value)) in bars.into_iter().enumerate() {
            let (top, length) = (52 + 24 * row, (LONGEST_BAR * value / most).max(1.0));
            let (line, end, value) = (top + 14, 72.0 + length, rounded(value));
            let colour = if contestant == Contestant::Trimtab { "#0b6bcb" } else { "#9aa4af" };
            _ = writeln!(
                svg,
                r#"<text y="{line}">{contestant}</text><rect x="66" y="{top}" width="{length:.0}" height="18" fill="{colour}"/><text x="{end:.0}" y="{line}">{value}</text>"#
            );
        }
        svg.push_str("</g>\n");
    }
    svg + "</svg>\n"
}
