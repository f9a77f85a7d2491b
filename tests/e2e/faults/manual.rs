//! The reliability page offers tests as evidence, so they must exist.

use std::fs;
use std::process::Command;

use trimtab_testbed::paths::repository;

#[test]
fn every_test_that_the_manual_names_exists() {
    let listing = Command::new(std::env::current_exe().unwrap()).arg("--list").output().unwrap().stdout;
    let listing = String::from_utf8(listing).unwrap();
    let page = fs::read_to_string(repository("docs/reliability.md")).unwrap();

    let code = page.split('`').skip(1).step_by(2);
    let named: Vec<_> =
        code.filter(|code| code.starts_with("guarantee_") || code.contains("::") && !code.contains(' ')).collect();

    assert!(named.len() > 30, "{named:?}");
    assert_eq!(named.into_iter().filter(|name| !listing.contains(name)).collect::<Vec<_>>(), [""; 0]);
}
