//! The default policies, the demo, and the host's start and stop.
