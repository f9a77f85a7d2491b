//! Explain, the status page, dry runs, recording and replay.
