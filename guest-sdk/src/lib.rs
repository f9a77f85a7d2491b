//! Kubernetes operators as pure functions, for the trimtab host.
//!
//! A policy is a struct that holds its settings. It reads the cluster through a [`Context`] and returns a value: a
//! [`Verdict`], some [`Key`]s or a [`Plan`]. `cargo build --release --target wasm32-unknown-unknown` makes the
//! module, and plain `cargo test` runs the same code against [`Context::fake`].
//!
//! ```
//! use trimtab_sdk::prelude::*;
//!
//! #[derive(Default, Deserialize)]
//! #[serde(default, deny_unknown_fields)]
//! struct Mirror {
//!     suffix: String,
//! }
//!
//! impl Policy for Mirror {}
//!
//! impl Reconciler for Mirror {
//!     fn reconcile(&self, cx: &Context, app: &Object) -> Result<Plan> {
//!         let source: String = app.field("spec.source")?;
//!         let Some(original) = cx.get(CONFIG_MAP, app.key().sibling(source))? else {
//!             return Ok(Plan::new().set_condition(app, Condition::no("Ready", "NoSource")));
//!         };
//!         let copy = Object::new(CONFIG_MAP, format!("{}{}", app.name(), self.suffix))
//!             .owned_by(app)
//!             .with("data", &original["data"]);
//!         Ok(Plan::new().apply(copy).set_condition(app, Condition::yes("Ready", "Copied")))
//!     }
//! }
//!
//! export!(Mirror: Reconciler);
//!
//! let app = Object::new(Kind::new("example.com/v1", "WebApp"), "shop/web").with("spec.source", "base");
//! let base = Object::new(CONFIG_MAP, "shop/base").with("data.color", "red");
//! let cx = Context::fake([&app, &base]);
//!
//! let plan = Mirror { suffix: "-copy".into() }.reconcile(&cx, &app)?;
//!
//! assert_eq!(plan.applied(CONFIG_MAP, "shop/web-copy")["data"]["color"], "red");
//! assert_eq!(plan.condition(&app, "Ready").reason, "Copied");
//! # Ok::<(), Error>(())
//! ```

#![deny(missing_docs)]

mod action;
mod admission;
mod calls;
mod condition;
mod context;
#[cfg(feature = "crd")]
mod crd;
mod error;
mod event;
mod exec;
#[cfg(not(target_arch = "wasm32"))]
mod fake;
mod filter;
mod finalizer;
mod http;
mod json;
mod key;
pub mod kinds;
mod logic;
mod metric;
mod needs;
mod object;
mod owner;
mod plan;
mod policy;
mod poll;
mod quantity;
mod query;
mod refusal;
mod search;
mod selector;
mod time;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod wasm;

pub use serde_json::{self, Value, json};

pub use action::{Action, Apply, Call, Delete, Notice, Patch, PatchFormat, Propagation, Target};
pub use admission::{Admission, Converter, Mutation, Mutator, Operation, Ruling, UserInfo, Validator};
pub use calls::{CallRecord, CallState, Calls};
pub use condition::Condition;
pub use context::{Context, Level};
#[cfg(feature = "crd")]
pub use crd::{Column, Crd, CrdVersion, Rule};
pub use error::{Error, Result};
pub use event::{Changes, Event, Verdict};
pub use exec::{Exec, ExecProgress, Output};
pub use filter::Filter;
pub use finalizer::{Cleanup, Finalizer};
pub use http::{Peer, Progress, Request, Response, Tls};
pub use json::FieldPath;
pub use key::{Key, Kind};
pub use metric::Metric;
pub use needs::{Needs, Verb};
pub use object::Object;
pub use owner::{Follow, OwnerReference};
pub use plan::{Outcome, Plan};
pub use policy::{KeyReconciler, Mapper, Policy, Predicate, Reconciler, Role, Setup};
pub use poll::Polled;
pub use quantity::Quantity;
pub use query::Query;
pub use refusal::Refusal;
pub use search::{Pages, Search};
pub use selector::Selector;
pub use time::{Interval, MicroTime, Timestamp, Utc};

/// All that a policy usually names. The `Deserialize` and `Serialize` derives also need `serde` as a dependency.
pub mod prelude {
    pub use std::time::Duration;

    #[cfg(feature = "crd")]
    pub use schemars::JsonSchema;
    pub use serde::{Deserialize, Serialize};

    pub use crate::MicroTime;
    pub use crate::kinds::*;
    pub use crate::{
        Action, Apply, CallState, Calls, Cleanup, Condition, Context, Delete, Error, Event, FieldPath, Filter,
        Finalizer, Follow, Interval, Key, KeyReconciler, Kind, Level, Mapper, Needs, Object, Outcome, OwnerReference,
        Pages, Patch, Peer, Plan, Policy, Predicate, Progress, Quantity, Query, Reconciler, Refusal, Request, Response,
        Result, Role, Search, Selector, Setup, Timestamp, Tls, Value, Verb, Verdict, export, json,
    };
    pub use crate::{Admission, Converter, Mutation, Mutator, Operation, Ruling, UserInfo, Validator};
    #[cfg(feature = "crd")]
    pub use crate::{Column, Crd, CrdVersion, Rule};
    pub use crate::{Exec, ExecProgress, Metric, Output, Polled};
}

/// Makes a policy the module's own, in the roles named and no others. Use it once per crate. It also sets the
/// module's global allocator.
///
/// The roles are [`Predicate`], [`Mapper`], [`Reconciler`] or [`KeyReconciler`], [`Validator`], [`Mutator`] and
/// [`Converter`], joined by `+`.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// #[derive(Deserialize)]
/// struct ByNode;
///
/// impl Policy for ByNode {}
///
/// impl Predicate for ByNode {
///     fn filter(&self, _: &Context, event: &Event) -> Result<Verdict> {
///         Ok(if event.changed("spec.nodeName")? { Verdict::keep("moved") } else { Verdict::drop("same node") })
///     }
/// }
///
/// impl Mapper for ByNode {
///     fn keys(&self, _: &Context, event: &Event) -> Result<Vec<Key>> {
///         Ok(event.objects().filter_map(|pod| pod["spec"]["nodeName"].as_str()).map(Key::from).collect())
///     }
/// }
///
/// export!(ByNode: Predicate + Mapper);
/// ```
#[macro_export]
macro_rules! export {
    ($policy:ty : $first:ident $(+ $role:ident)*) => {
        const _: () = {
            const fn has_roles<P: $crate::$first $(+ $crate::$role)*>() {}
            has_roles::<$policy>();
        };
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            #[global_allocator]
            static HEAP: $crate::wasm::Heap = $crate::wasm::Heap::new();
            type TrimtabExports = $crate::wasm::Exports<$policy>;
            $crate::wasm::base::export!(TrimtabExports with_types_in $crate::wasm::base);
            $crate::wasm::$first::export!(TrimtabExports with_types_in $crate::wasm::$first);
            $($crate::wasm::$role::export!(TrimtabExports with_types_in $crate::wasm::$role);)*
        };
    };
}
