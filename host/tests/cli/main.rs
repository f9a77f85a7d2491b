//! The binary as a user runs it, with no cluster.

mod build;
mod calls;
mod candidates;
mod check;
mod definition;
mod explain;
mod fake;
mod fidelity;
mod keys;
mod kubeconfig;
mod new;
mod rbac;
mod replay;
mod schema;
mod support;
mod test;
mod webhooks;
