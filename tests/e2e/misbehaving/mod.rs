//! Policies that break a limit or a grant.
