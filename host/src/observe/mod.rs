//! What the host shows of its work: history, dry runs and recordings, and the redaction that comes before them.

pub mod dry_run;
pub mod history;
pub mod recording;
pub mod redact;
