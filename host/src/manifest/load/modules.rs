//! Gives manifests their policies.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;

use super::{Mark, configure};
use crate::manifest::yaml::{self, Error, Node};
use crate::manifest::{self, LoadedPolicy, Manifest, ModuleRef, Needs, Program};
use crate::model::Role;
use crate::wasm::{self, Code, Module, Runtime};

/// The modules of one load.
pub struct Modules<'a> {
    runtime: &'a Runtime,
    /// Each file is read once, so that all controllers get the same version of it.
    modules: HashMap<String, Result<Module, String>>,
    /// By digest.
    compiled: HashMap<String, Result<Arc<Code>, String>>,
    /// The files that were read, or tried.
    pub inputs: BTreeMap<PathBuf, Mark>,
}

impl<'a> Modules<'a> {
    pub fn new(runtime: &'a Runtime) -> Self {
        Self { runtime, modules: HashMap::new(), compiled: HashMap::new(), inputs: BTreeMap::new() }
    }

    /// `spec` is what the manifest was read from.
    pub fn program(&mut self, mut manifest: Manifest, spec: &Node<'_>) -> Result<Program, Vec<Error>> {
        let roles = manifest::role_nodes(spec).map_err(|error| [error])?;
        let (mut policies, mut errors) = (BTreeMap::new(), Vec::new());
        let mut changes = BTreeSet::new();
        for name in manifest.policies.keys() {
            let uses = Vec::from_iter(roles.iter().filter(|(_, node)| node.value() == name));
            let listed = spec.get("policies").and_then(|policies| policies.get(name));
            let node = listed.as_ref().or(uses.first().map(|(_, node)| node)).unwrap_or(spec);
            match self.policy(&manifest, name, node, &uses) {
                Ok((policy, needs)) => {
                    if *name == manifest.reconciler {
                        changes = needs.changes;
                    }
                    policies.insert(name.clone(), policy);
                }
                Err(more) => errors.extend(more),
            }
        }
        manifest.changes = changes;
        if errors.is_empty() { Ok(Program { manifest, policies }) } else { Err(errors) }
    }

    /// `node` is the policy's entry, or else where it is first named.
    fn policy(
        &mut self,
        manifest: &Manifest,
        name: &str,
        node: &Node<'_>,
        uses: &[&(Role, Node<'_>)],
    ) -> Result<(LoadedPolicy, Needs), Vec<Error>> {
        let spec = &manifest.policies[name];
        let (shown, module) = self.module(&spec.module);
        let unusable = |cause| [node.nearest(&["module"]).error(format!("{shown} {cause}"))];
        let module = module.map_err(unusable)?;
        if spec.sha256.as_deref().is_some_and(|pinned| pinned != module.digest()) {
            let cause = format!("{shown} is not the pinned module: its SHA-256 is {}", module.digest());
            return Err(vec![node.nearest(&["sha256"]).error(cause)]);
        }
        let compiled = self.compiled.entry(module.digest().to_owned()).or_insert_with(|| self.runtime.code(module));
        let code = compiled.clone().map_err(unusable)?;

        if let Some((role, node)) = uses.iter().find(|(role, _)| !code.roles().any(|ours| ours == *role)) {
            let roles = code.roles().map(Role::name).collect::<Vec<_>>().join(" and ");
            let roles = if roles.is_empty() { "no role".to_owned() } else { format!("only {roles}") };
            return Err(vec![node.error(format!("policy `{name}` is not a {role}: {shown} exports {roles}"))]);
        }
        let limits = wasm::Limits { memory_bytes: spec.memory_bytes, time: spec.time, reuse: spec.reuse };
        let (policy, needs) = configure(code, name, manifest.context_of(name), limits)
            .map_err(|cause| [node.nearest(&["config"]).error(format!("policy `{name}` {cause}"))])?;
        let ungranted =
            needs.ungranted(manifest).into_iter().map(|cause| node.error(format!("policy `{name}` {cause}")));
        let errors = Vec::from_iter(ungranted);
        if errors.is_empty() { Ok((policy, needs)) } else { Err(errors) }
    }

    /// With its name for messages.
    fn module(&mut self, module: &ModuleRef) -> (String, Result<Module, String>) {
        let shown = match module {
            ModuleRef::Builtin(name) => format!("builtin:{name}"),
            ModuleRef::File(path) => path.display().to_string(),
        };
        let read = self.modules.entry(shown.clone()).or_insert_with(|| {
            let bytes = match module {
                ModuleRef::Builtin(name) => builtin(name).ok_or_else(|| "is not built in".to_owned()),
                ModuleRef::File(path) => {
                    self.inputs.insert(path.clone(), Mark::of(path));
                    let bytes = yaml::read_bytes(path, wasm::MODULE_BYTES);
                    bytes.map(Bytes::from).map_err(|cause| format!("cannot be read: {cause}"))
                }
            };
            bytes.map(Module::new)
        });
        (shown, read.clone())
    }
}

fn builtin(name: &str) -> Option<Bytes> {
    Some(Bytes::from_static(match name {
        "status-loop" => include_bytes!("../../../builtin/status-loop.wasm"),
        "pod-restart" => include_bytes!("../../../builtin/pod-restart.wasm"),
        "health-check" => include_bytes!("../../../builtin/health-check.wasm"),
        "pvc-retention" => include_bytes!("../../../builtin/pvc-retention.wasm"),
        _ => return None,
    }))
}
