//! "Did you mean" for misspelt words.

/// The known word of which this one may be a misspelling.
pub fn closest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let word = word.chars().take(253).collect::<String>().to_lowercase();
    let scored = known.iter().map(|ours| (strsim::osa_distance(&word, &ours.to_lowercase()), *ours));
    scored.filter(|(distance, ours)| *distance <= ours.len().div_ceil(4)).min().map(|(_, ours)| ours)
}

/// The closest known word as a question, or else all of them.
pub fn suggestion(word: &str, known: &[&str]) -> String {
    match closest(word, known) {
        Some(ours) => format!("did you mean `{ours}`?"),
        None => format!("expected one of: {}", known.join(", ")),
    }
}
