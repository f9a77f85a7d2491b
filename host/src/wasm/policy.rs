//! A module with its settings: each call starts an instance, configures it and asks one question.

use std::sync::Arc;

use parking_lot::Mutex;
use wasmtime::Store;
use wasmtime::component::{ComponentNamedList, Instance, Lift, Lower};

use super::slots::Permit;
use super::state::{State, clip, read_at_start};
use super::{Code, Limits, v1};
use crate::model::{
    Event, Failure, FailureKind, Host, Key, Kind, Level, Plan, Policy, Progress, QueryText, Refusal, Role, Verdict,
    limits,
};

pub struct Configured {
    code: Arc<Code>,
    context: String,
    limits: Limits,
    /// Only with `reuse`.
    idle: Mutex<Vec<Sandbox>>,
}

struct Sandbox {
    store: Store<State>,
    /// Once it is configured.
    instance: Option<Instance>,
    /// After the store, which must give its slots back first.
    permit: Permit,
}

impl Configured {
    /// Runs `configure` once, and returns its answer too.
    pub fn new(code: Arc<Code>, name: &str, context: &str, limits: Limits) -> Result<(Self, String), String> {
        let mut policy = Self { code, context: context.to_owned(), limits, idle: Mutex::default() };
        let mut sandbox = policy.sandbox();
        sandbox.store.data_mut().logs_start_up = true;
        let started = {
            let _running = policy.code.machine.ticker.run();
            State::call(&mut sandbox.store, &mut Loading { name, lines: 0 }, |store| policy.start(store))
        };
        policy.context = as_loaded(context);
        match started {
            Ok((_, answer)) => Ok((policy, answer)),
            Err(failure) if failure.kind == FailureKind::Error => Err(failure.message),
            Err(failure) => Err(format!("failed to start: {failure}")),
        }
    }

    fn sandbox(&self) -> Sandbox {
        let machine = &self.code.machine;
        let permit = machine.slots.take(self.code.slots);
        Sandbox { store: State::store(&machine.engine, self.limits), instance: None, permit }
    }

    fn start(&self, store: &mut Store<State>) -> wasmtime::Result<(Instance, String)> {
        let instance = self.code.linked.instantiate(&mut *store)?;
        let configure = instance.get_typed_func::<_, v1::Answer<String>>(&mut *store, self.code.configure)?;
        let (answer,) = configure.call(&mut *store, (self.context.as_str(),))?;
        store.data_mut().flush_output()?;
        store.data_mut().starting = false;
        let refusal =
            |cause: String| Failure::new(FailureKind::Error, format!("refuses its settings: {}", clip(&cause)));
        Ok((instance, answer.map_err(refusal)?))
    }

    fn call<Params, Raw, T>(
        &self,
        role: Role,
        params: Params,
        host: &mut dyn Host,
        convert: impl FnOnce(Raw) -> Result<T, Failure>,
    ) -> Result<T, Failure>
    where
        Params: ComponentNamedList + Lower,
        Raw: ComponentNamedList + Lift,
    {
        let missing = || Failure::new(FailureKind::Invalid, format!("the module is no {role}"));
        let export = self.code.export(role).ok_or_else(missing)?;
        let kept = if self.limits.reuse { self.idle.lock().pop() } else { None };
        let mut sandbox = kept.unwrap_or_else(|| self.sandbox());
        let running = self.code.machine.ticker.run();
        let raw = State::call(&mut sandbox.store, host, |store| {
            let instance = match sandbox.instance {
                Some(instance) => instance,
                None => *sandbox.instance.insert(self.start(store)?.0),
            };
            instance.get_typed_func::<Params, Raw>(&mut *store, export)?.call(store, params)
        });
        drop(running);
        let result = raw.and_then(convert);
        if self.limits.reuse && result.is_ok() && sandbox.permit.keep() {
            self.idle.lock().push(sandbox);
        }
        result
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
        self.call(Role::Predicate, (v1::EventView::of(event),), host, v1::verdict)
    }

    fn keys(&self, event: &Event, host: &mut dyn Host) -> Result<Vec<Key>, Failure> {
        self.call(Role::Mapper, (v1::EventView::of(event),), host, v1::keys)
    }

    fn reconcile(&self, key: &Key, object: Option<&str>, host: &mut dyn Host) -> Result<Plan, Failure> {
        self.call(Role::Reconciler, (v1::KeyView::of(key), object), host, v1::plan)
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
