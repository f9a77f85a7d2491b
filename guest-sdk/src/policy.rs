//! The traits that a policy implements, and what the manifest tells it.

use serde::de::DeserializeOwned;

use crate::{Context, Event, Key, Kind, Needs, Object, Plan, Result, Verdict};

/// A policy. The type is its settings, read from the manifest's `config`; an absent `config` is an empty map.
///
/// Each call finds the settings as they were read, and nothing of any other call. These methods run only when the
/// manifest loads, and `needs` also for a plan that is carried out in turns.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// #[derive(Deserialize)]
/// #[serde(deny_unknown_fields)]
/// struct Reaper {
///     after: Interval,
/// }
///
/// impl Policy for Reaper {
///     fn validate(&self, setup: &Setup) -> Result<()> {
///         if setup.primary()? == POD { Ok(()) } else { Err(Error::new("`for` must be Pod")) }
///     }
///
///     fn needs(&self, _: &Setup) -> Needs {
///         Needs::new().fields(POD, ["status.phase", "status.startTime"]).verbs(POD, [Verb::Delete])
///     }
/// }
/// ```
pub trait Policy: DeserializeOwned + 'static {
    /// An error refuses the manifest on load.
    fn validate(&self, setup: &Setup) -> Result<()> {
        let _ = setup;
        Ok(())
    }

    /// The fields and verbs that it depends on. By default it is handed whole objects and asks for no grant.
    fn needs(&self, setup: &Setup) -> Needs {
        let _ = setup;
        Needs::new()
    }

    /// The kinds that it owns, which `trimtab crd` prints. [`Crd`](crate::Crd) has an example.
    #[cfg(feature = "crd")]
    fn crds(&self) -> Vec<crate::Crd> {
        Vec::new()
    }
}

/// Decides which events matter. [`export!`](crate::export) has an example.
pub trait Predicate: Policy {
    /// An error keeps the event.
    fn filter(&self, cx: &Context, event: &Event) -> Result<Verdict>;
}

/// Turns an event into the keys to reconcile. [`export!`](crate::export) has an example.
pub trait Mapper: Policy {
    /// Answers for both states of the object. The host removes duplicates, and tries an error again.
    fn keys(&self, cx: &Context, event: &Event) -> Result<Vec<Key>>;
}

/// Plans for one object of the `for` kind, while it exists. The [crate's front page](crate) has an example.
pub trait Reconciler: Policy {
    /// States what should be true. The host leaves out the writes that would change nothing.
    fn reconcile(&self, cx: &Context, object: &Object) -> Result<Plan>;
}

/// Plans for a key, whether or not an object stands behind it. Every [`Reconciler`] is one.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// /// Its mapper returns a namespace's name for each Pod.
/// #[derive(Deserialize)]
/// struct Census;
///
/// impl Policy for Census {}
///
/// impl KeyReconciler for Census {
///     fn reconcile_key(&self, cx: &Context, key: &Key, _: Option<&Object>) -> Result<Plan> {
///         let pods = cx.find(POD, Query::all().namespace(key.name()))?;
///         let census = Object::new(CONFIG_MAP, Key::new(Some(key.name()), "census"));
///         Ok(Plan::new().apply(census.with("data.pods", pods.len().to_string())))
///     }
/// }
///
/// let plan = Context::fake([&Object::new(POD, "shop/web-0")]).reconcile_key(&Census, "shop")?;
/// assert_eq!(plan.applied(CONFIG_MAP, "shop/census")["data"]["pods"], "1");
/// # Ok::<(), Error>(())
/// ```
pub trait KeyReconciler: Policy {
    /// `object` is `None` once it is gone, and in a controller without `for`.
    fn reconcile_key(&self, cx: &Context, key: &Key, object: Option<&Object>) -> Result<Plan>;
}

impl<R: Reconciler> KeyReconciler for R {
    fn reconcile_key(&self, cx: &Context, _: &Key, object: Option<&Object>) -> Result<Plan> {
        object.map_or_else(|| Ok(Plan::new()), |object| self.reconcile(cx, object))
    }
}

/// A part that a manifest gives to a policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Listed under a source's `predicates`.
    Predicate,
    /// A watch's `mapper`.
    Mapper,
    /// The controller's `reconciler`.
    Reconciler,
    /// Named by `validate` under `admission`.
    Validator,
    /// Named by `mutate` under `admission`.
    Mutator,
    /// Named under `conversion`.
    Converter,
}

/// How the manifest wires this policy. [`Policy`] has an example.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub(crate) roles: Vec<Role>,
    pub(crate) primary: Option<Kind>,
    pub(crate) shown: Vec<Kind>,
    pub(crate) filtered: Vec<Kind>,
    pub(crate) watched: Vec<Kind>,
    pub(crate) readable: Vec<Kind>,
    /// For each readable kind. None means all.
    pub(crate) namespaces: Vec<Vec<String>>,
    pub(crate) uncached: Vec<Kind>,
}

impl Setup {
    /// Whether the manifest gives it this role.
    pub fn has_role(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    /// The `for` kind, or an error that says that the policy needs one.
    pub fn primary(&self) -> Result<Kind> {
        self.primary.ok_or_else(|| crate::Error::permanent("this policy needs a controller with `for`"))
    }

    /// The kinds whose events it gets.
    pub fn shown(&self) -> &[Kind] {
        &self.shown
    }

    /// Those of them for which it is a predicate.
    pub fn filtered(&self) -> &[Kind] {
        &self.filtered
    }

    /// The kinds under `for` and `watches`, whose events lead to keys. A host with interface 1.0 names none.
    pub fn watched(&self) -> &[Kind] {
        &self.watched
    }

    /// Every kind that it may read.
    pub fn readable(&self) -> &[Kind] {
        &self.readable
    }

    /// The readable kinds that the manifest does not bound to other namespaces than the object's.
    pub fn readable_beside(&self, object: &Object) -> impl Iterator<Item = Kind> {
        let allows = |bound: &Vec<String>| trimtab_logic::walk::allows(bound, object.namespace());
        let is_near = move |index: &usize| self.namespaces.get(*index).is_none_or(allows);
        (0..self.readable.len()).filter(is_near).map(|index| self.readable[index])
    }

    /// The readable kinds that have only `cache: false` sources, which it may `get` but not `find`.
    pub fn uncached(&self) -> &[Kind] {
        &self.uncached
    }
}
