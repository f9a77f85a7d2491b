//! Why an instance was discarded and not rewound. That costs time and nothing else, so it is counted and is no failure.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fallback {
    #[error("the host runs with --no-rewind")]
    Disabled,
    #[error("the module is a component that does not export `dispatcher`")]
    Component,
    #[error("a call opened or closed a handle of WASI, such as a stream or a timer")]
    Handles,
    #[error("the module changes a table, drops a segment, or uses WebAssembly that the rewinder does not know")]
    Instructions,
    #[error("the module cannot be rewritten within the limits of WebAssembly")]
    Rewrite,
    #[error("the instance starts with more memory than a snapshot holds")]
    LargeMemory,
    #[error("`configure` reads the clock or randomness")]
    StartUp,
    #[error("a call grew the memory")]
    Grew,
    #[error("a call trapped, or broke a limit")]
    Failed,
    #[error("all places for rewound instances are taken, or calls need the memory")]
    NoPlace,
}

/// Each with its label in the metric.
const REASONS: [(Fallback, &str); 10] = [
    (Fallback::Disabled, "disabled"),
    (Fallback::Component, "component"),
    (Fallback::Handles, "imports"),
    (Fallback::Instructions, "instructions"),
    (Fallback::Rewrite, "rewrite"),
    (Fallback::LargeMemory, "large-memory"),
    (Fallback::StartUp, "start-up"),
    (Fallback::Grew, "grew"),
    (Fallback::Failed, "failed"),
    (Fallback::NoPlace, "no-place"),
];

/// For the whole process, as the places for rewound instances are. The counts thus outlive reloads.
static COUNTS: [AtomicU64; REASONS.len()] = [const { AtomicU64::new(0) }; REASONS.len()];

static IS_LOGGED: AtomicBool = AtomicBool::new(false);

/// For a running host. A command such as `replay` logs them only at debug level, since they change none of its results.
pub fn log_fallbacks() {
    IS_LOGGED.store(true, Ordering::Relaxed);
}

/// How many instances were discarded so far, for each reason.
pub fn fallbacks() -> impl Iterator<Item = (&'static str, u64)> {
    REASONS.iter().map(|(reason, label)| (*label, COUNTS[*reason as usize].load(Ordering::Relaxed)))
}

/// The reasons that one policy has met, a bit for each.
#[derive(Default)]
pub struct FallbackLog(AtomicU32);

impl FallbackLog {
    /// Counts it, and logs it the first time.
    pub fn note(&self, policy: &str, fallback: Fallback) {
        COUNTS[fallback as usize].fetch_add(1, Ordering::Relaxed);
        let bit = 1 << fallback as u32;
        if self.0.fetch_or(bit, Ordering::Relaxed) & bit != 0 {
            return;
        }
        const MESSAGE: &str = "an instance is not rewound, so a later call starts a new one";
        let (reason, cause) = (REASONS[fallback as usize].1, fallback.to_string());
        // The user asked for the one, and the other has its own line.
        let is_news = !matches!(fallback, Fallback::Disabled | Fallback::Failed);
        if is_news && IS_LOGGED.load(Ordering::Relaxed) {
            tracing::info!(policy, reason, cause, "{MESSAGE}");
        } else {
            tracing::debug!(policy, reason, cause, "{MESSAGE}");
        }
    }

    #[cfg(test)]
    pub fn reasons(&self) -> Vec<Fallback> {
        let met = self.0.load(Ordering::Relaxed);
        REASONS.iter().map(|(reason, _)| *reason).filter(|reason| met & 1 << *reason as u32 != 0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reason_is_counted_under_its_own_label() {
        for (index, (reason, label)) in REASONS.into_iter().enumerate() {
            let count = || fallbacks().find(|(other, _)| *other == label).unwrap().1;
            let (log, before) = (FallbackLog::default(), count());
            log.note("a", reason);
            log.note("a", reason);
            assert!(count() >= before + 2, "{label}");
            assert_eq!((reason as usize, log.reasons()), (index, vec![reason]));
        }
    }
}
