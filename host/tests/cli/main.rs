//! The binary as a user runs it, with no cluster.

mod check;
mod new;
mod rbac;
mod support;
mod test;
