//! A module with its settings: each call asks one question of an instance that has only been configured.
//!
//! A call takes a spare sandbox of this policy, or starts one. Afterwards the sandbox is rewound and becomes a spare
//! again, or is discarded. With `reuse` it is kept as it is, unless the call failed. Between calls it counts against
//! `--call-memory`, and is discarded when calls need the room.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use wasmtime::Store;
use wasmtime::component::{ComponentNamedList, Instance, Lift, Lower, TypedFunc};

use super::code::Code;
use super::error::StartError;
use super::fallback::{Fallback, FallbackLog};
use super::machine::Sandbox;
use super::questions::Setup;
use super::spares::Spares;
use super::state::{Limits, StoreState, clip, read_at_start};
use super::v1::Functions;
use super::v1::dispatch::{self, Arguments};
use super::{rewind, v1};
use crate::model::{
    Event, Failure, FailureKind, Host, Key, Kind, Level, Plan, Policy, Progress, QueryText, Refusal, Reply, Review,
    Role, Verdict, limits,
};
use crate::scheduler::{self, Idle, Limit, SCHEDULER};

pub struct Configured {
    /// Tells its spare instances from those of other policies.
    pub(super) id: u64,
    name: String,
    code: Arc<Code>,
    context: String,
    setup: Option<Arc<Setup>>,
    limits: Limits,
    _limit: Limit,
    pub(super) fallbacks: FallbackLog,
}

impl Configured {
    /// Runs `configure` once, and returns its answer too.
    pub fn new(code: Arc<Code>, name: &str, context: &str, limits: Limits) -> Result<(Self, String), StartError> {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let id = IDS.fetch_add(1, Ordering::Relaxed);
        let mut policy = Self {
            id,
            name: name.to_owned(),
            setup: code.dispatch.map(|_| Arc::new(Setup::of(context))),
            code,
            context: context.to_owned(),
            limits,
            _limit: SCHEDULER.note_limit(limits.memory_bytes),
            fallbacks: FallbackLog::default(),
        };
        if limits.memory_bytes > SCHEDULER.usage().budget_bytes {
            tracing::warn!(policy = name, "`limits.memory` is more than --call-memory, which one call may then exceed");
        }
        let mut sandbox = policy.sandbox().map_err(StartError::Failed)?;
        sandbox.store.data_mut().logs_start_up = true;
        let started = {
            let _running = policy.code.machine.ticker.run();
            StoreState::call(&mut sandbox.store, &mut Loading { name, lines: 0 }, |store| policy.start(store))
        };
        policy.context = as_loaded(context);
        match started {
            Ok((_, answer)) => Ok((policy, answer)),
            Err(failure) if failure.kind == FailureKind::Error => Err(StartError::Refused(failure)),
            Err(failure) => Err(StartError::Failed(failure)),
        }
    }

    fn sandbox(&self) -> Result<Sandbox, Failure> {
        let machine = &self.code.machine;
        let permit = machine.slots.take(self.code.slots)?;
        let shadow = rewind::Shadow::of(self.code.dispatch.is_some());
        let overhead = if self.code.rewinding.is_ok() { shadow.bytes() } else { 0 };
        let store = StoreState::store(&machine.engine, self.limits, overhead);
        Ok(Sandbox { store, functions: None, point: Err(Fallback::Failed), permit, idle: Idle::default() })
    }

    fn start(&self, store: &mut Store<StoreState>) -> wasmtime::Result<(Instance, String)> {
        store.data_mut().setup.clone_from(&self.setup);
        let instance = self.code.linked.instantiate(&mut *store)?;
        store.data_mut().expects_seeding = false;
        let configure = instance.get_typed_func::<_, v1::Fallible<String>>(&mut *store, self.code.configure)?;
        let (answer,) = configure.call(&mut *store, (self.context.as_str(),))?;
        store.data_mut().end_start_up()?;
        let refusal =
            |cause: String| Failure::new(FailureKind::Error, format!("refuses its settings: {}", clip(&cause)));
        Ok((instance, answer.map_err(refusal)?))
    }

    /// Whether the role is for the dispatcher, since the module has no export for it.
    fn dispatches(&self, role: Role) -> Result<bool, Failure> {
        match (self.code.export(role), self.code.dispatch) {
            (None, None) => Err(Failure::new(FailureKind::Invalid, format!("the module is no {role}"))),
            (export, _) => Ok(export.is_none()),
        }
    }

    fn dispatch<T>(
        &self,
        Arguments { name, documents }: Arguments<'_>,
        host: &mut dyn Host,
        convert: fn(v1::Fallible<Vec<String>>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let documents = Vec::from_iter(documents.iter().map(AsRef::<str>::as_ref));
        self.call(|all| all.dispatch, (name, &documents[..]), host, convert)
    }

    fn call<Params, Raw, T>(
        &self,
        function: impl FnOnce(&Functions) -> Option<TypedFunc<Params, Raw>>,
        params: Params,
        host: &mut dyn Host,
        convert: impl FnOnce(Raw) -> Result<T, Failure>,
    ) -> Result<T, Failure>
    where
        Params: ComponentNamedList + Lower,
        Raw: ComponentNamedList + Lift,
    {
        let machine = &self.code.machine;
        let mut sandbox = self.place().take(self.id).map_or_else(|| self.sandbox(), Ok)?;
        scheduler::take_over(std::mem::take(&mut sandbox.idle));
        let _running = machine.ticker.run();
        let ask = |store: &mut Store<StoreState>| {
            let functions = match &mut sandbox.functions {
                Some(functions) => functions,
                unstarted => {
                    let instance = self.start(store)?.0;
                    if !self.limits.reuse {
                        sandbox.point = match &self.code.rewinding {
                            Ok(exports) => exports.set_point(store, instance)?,
                            Err(fallback) => Err(*fallback),
                        };
                    }
                    let export = |role| self.code.export(role);
                    unstarted.insert(Functions::of(store, instance, self.code.dispatch.as_ref(), export)?)
                }
            };
            function(functions).expect("only a role that the module has is asked").call(store, params)
        };
        let raw = scheduler::with_room_to_hand_over(limits::RESULT_BYTES, |bytes| {
            sandbox.store.set_hostcall_fuel(bytes);
            StoreState::call(&mut sandbox.store, host, ask)
        });
        if !self.limits.reuse {
            // Before the result is parsed, which may take the instance's memory in its turn.
            let rewound = Self::rewind(&mut sandbox, raw.is_ok());
            let has_place = self.put_away(sandbox, rewound.is_ok());
            if let Some(fallback) = rewound.err().or((!has_place).then_some(Fallback::NoPlace)) {
                self.fallbacks.note(&self.name, fallback);
            }
            return raw.and_then(convert);
        }
        let result = raw.and_then(convert);
        let is_wanted = result.is_ok() && sandbox.permit.keep();
        self.put_away(sandbox, is_wanted);
        result
    }

    fn place(&self) -> &Spares<Sandbox> {
        if self.limits.reuse { &self.code.machine.reused } else { &self.code.machine.spares }
    }

    /// False if this sandbox, or a spare that made room for it, was discarded.
    fn put_away(&self, mut sandbox: Sandbox, is_wanted: bool) -> bool {
        let bytes = std::mem::take(&mut sandbox.store.data_mut().charged_bytes);
        let Some(idle) = is_wanted.then(|| scheduler::keep_idle(bytes, &self.code.machine)).flatten() else {
            scheduler::refund(bytes);
            return false;
        };
        sandbox.idle = idle;
        if self.limits.reuse {
            self.place().add(self.id, sandbox);
            return true;
        }
        self.place().put(self.id, sandbox).is_none()
    }

    fn rewind(sandbox: &mut Sandbox, has_returned: bool) -> Result<(), Fallback> {
        let point = sandbox.point.as_ref().map_err(|fallback| *fallback)?;
        // Wasmtime lets nobody enter an instance that has trapped.
        if !has_returned {
            return Err(Fallback::Failed);
        }
        point.rewind(&mut sandbox.store)
    }
}

#[cfg(test)]
impl Configured {
    pub(super) fn has_spare(&self) -> bool {
        let spares = &self.code.machine.spares;
        spares.take(self.id).map(|spare| spares.put(self.id, spare)).is_some()
    }
}

impl Drop for Configured {
    fn drop(&mut self) {
        while self.place().take(self.id).is_some() {}
    }
}

/// Tells `configure` that its settings are checked and its needs known, which spares each call that work.
fn as_loaded(context: &str) -> String {
    match context.strip_prefix("{\"") {
        Some(members) => format!(r#"{{"loaded":true,"{members}"#),
        None => context.to_owned(),
    }
}

impl Policy for Configured {
    fn filter(&self, event: &Event, host: &mut dyn Host) -> Result<Verdict, Failure> {
        if self.dispatches(Role::Predicate)? {
            return self.dispatch(Arguments::of_event("filter", event), host, dispatch::verdict);
        }
        self.call(|all| all.filter, (v1::EventView::of(event),), host, v1::verdict)
    }

    fn keys(&self, event: &Event, host: &mut dyn Host) -> Result<Vec<Key>, Failure> {
        if self.dispatches(Role::Mapper)? {
            return self.dispatch(Arguments::of_event("keys", event), host, dispatch::keys);
        }
        self.call(|all| all.keys, (v1::EventView::of(event),), host, v1::keys)
    }

    fn reconcile(&self, key: &Key, object: Option<&str>, host: &mut dyn Host) -> Result<Plan, Failure> {
        if self.dispatches(Role::Reconciler)? {
            return self.dispatch(Arguments::of_key(key, object), host, dispatch::plan);
        }
        self.call(|all| all.reconcile, (v1::KeyView::of(key), object), host, v1::plan)
    }

    fn review(&self, review: &Review, host: &mut dyn Host) -> Result<Reply, Failure> {
        if self.dispatches(review.role())? {
            return self.dispatch(Arguments::of_review(review), host, dispatch::reply_to(review));
        }
        match review {
            Review::Validate(request) => {
                self.call(|all| all.validate, (v1::RequestView::of(request),), host, v1::ruling)
            }
            Review::Mutate(request) => self.call(|all| all.mutate, (v1::RequestView::of(request),), host, v1::mutation),
            Review::Convert { object, api_version, .. } => {
                self.call(|all| all.convert, (&*object.to_string(), api_version.as_str()), host, v1::conversion)
            }
        }
    }

    fn check_room(&self, bytes: usize) -> Result<(), Failure> {
        self.limits.check_memory(bytes)
    }
}

/// The world as a policy sees it on load. Nothing of that instance is kept but its needs.
struct Loading<'a> {
    name: &'a str,
    lines: usize,
}

impl Host for Loading<'_> {
    fn now_ms(&mut self) -> u64 {
        0
    }

    fn random(&mut self, length: usize) -> Result<Vec<u8>, Failure> {
        Ok(std::iter::repeat_with(rand::random::<u8>).take(length).collect())
    }

    fn log(&mut self, level: Level, message: &str) -> Result<(), Failure> {
        self.lines += 1;
        let (policy, text) = (self.name, clip(message));
        match level {
            _ if self.lines > limits::LOG_LINES_KEPT => {}
            Level::Debug => tracing::debug!(policy, text, "while starting"),
            Level::Info => tracing::info!(policy, text, "while starting"),
            Level::Warn | Level::Error => tracing::warn!(policy, text, "while starting"),
        }
        Ok(())
    }

    fn get(&mut self, _: &Kind, _: &Key) -> Result<Option<String>, Failure> {
        Err(read_at_start())
    }

    fn find(&mut self, _: &Kind, _: &QueryText) -> Result<Result<Vec<String>, String>, Failure> {
        Err(read_at_start())
    }

    fn refusals(&mut self) -> Result<Vec<Refusal>, Failure> {
        Err(read_at_start())
    }

    fn released(&mut self) -> Result<bool, Failure> {
        Err(read_at_start())
    }

    fn progress_of(&mut self, _: &str) -> Result<Progress, Failure> {
        Err(read_at_start())
    }

    fn call_ids(&mut self) -> Result<Vec<String>, Failure> {
        Err(read_at_start())
    }
}
