//! Results as JUnit XML: a suite for each file.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, SerializeError, TestCase, TestCaseStatus, TestSuite};

use super::report::CaseReport;

pub fn junit(cases: &[CaseReport]) -> Result<String, SerializeError> {
    let mut report = Report::new("trimtab");
    report.set_time(time_of(cases));
    for of_file in cases.chunk_by(|a, b| a.file == b.file) {
        let mut suite = TestSuite::new(for_xml(&of_file[0].file));
        suite.set_time(time_of(of_file)).add_test_cases(of_file.iter().map(test_case));
        report.add_test_suite(suite);
    }
    report.to_string()
}

fn test_case(case: &CaseReport) -> TestCase {
    let mut status = TestCaseStatus::success();
    if !case.ok {
        let problems = for_xml(&case.problems.join("\n"));
        status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_message(problems.lines().next().unwrap_or("failed")).set_description(&problems);
    }
    let mut entry = TestCase::new(for_xml(&case.name), status);
    entry.set_classname(for_xml(&case.file)).set_time(Duration::from_secs_f64(case.seconds));
    entry
}

fn time_of(cases: &[CaseReport]) -> Duration {
    cases.iter().map(|case| Duration::from_secs_f64(case.seconds)).sum()
}

/// The library drops control characters, but not these two, which XML forbids too: https://www.w3.org/TR/xml/#charsets
fn for_xml(text: &str) -> String {
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
