//! Reloads, leader election, impersonation and metrics.
