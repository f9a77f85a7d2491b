//! Results as JUnit XML: a suite for each file.

use super::CaseReport;

pub fn junit(cases: &[CaseReport]) -> String {
    let mut xml =
        format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"trimtab\" {}>\n", totals(cases));
    for suite in cases.chunk_by(|a, b| a.file == b.file) {
        let file = escaped(&suite[0].file);
        xml += &format!("  <testsuite name=\"{file}\" {}>\n", totals(suite));
        for CaseReport { name, seconds, problems, .. } in suite {
            xml += &format!("    <testcase name=\"{}\" classname=\"{file}\" time=\"{seconds:.3}\">", escaped(name));
            for problem in problems {
                let summary = escaped(problem.lines().next().unwrap_or_default());
                xml += &format!("<failure message=\"{summary}\">{}</failure>", escaped(problem));
            }
            xml += "</testcase>\n";
        }
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

fn totals(cases: &[CaseReport]) -> String {
    let failures = cases.iter().filter(|case| !case.ok).count();
    let seconds = cases.iter().fold(0.0, |sum, case| sum + case.seconds);
    format!("tests=\"{}\" failures=\"{failures}\" errors=\"0\" time=\"{seconds:.3}\"", cases.len())
}

fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '&' => "&amp;".to_owned(),
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '"' => "&quot;".to_owned(),
        // XML cannot hold these in any form.
        _ if c.is_control() && c != '\n' || matches!(c, '\u{fffe}' | '\u{ffff}') => c.escape_default().to_string(),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}
