//! Asks policies, and checks what they answer. Synchronous and free of I/O: `run`, `test` and `replay` share it.

mod call_ids;
mod changes;
mod check;
mod check_call;
mod check_metric;
mod check_patch;
mod decision;
mod intent;
mod lower;
mod owners;
mod plan;
mod reject;
mod review;
mod route;
mod seen;
mod session;
#[cfg(test)]
mod tests;

pub use changes::{ChangeBatch, RoutedChange};
pub use check::{CheckedPlan, Step, check};
pub use check_call::{Call, Destination};
pub use check_metric::check_metric;
pub use decision::{Answer, Attempt, Decision, Input, Moment, Read, Seed};
pub use intent::{Contrast, Intent, contrasts, intents};
pub use lower::{Lowered, Lowering, field_manager};
pub use owners::{added_owners, drops_owner};
pub use plan::{Planned, plan};
use reject::{invalid, oversized, ungranted};
pub use review::{CheckedReply, Reviewed, drop_managed_fields, review};
pub use route::{Route, RouteEnd, Screening, controlling_owner, keep_keys_of, route};
pub use session::{View, decide};
