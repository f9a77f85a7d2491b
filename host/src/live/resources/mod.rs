//! `run --from-cluster`: `Controller` resources, beside the mounted controllers.
//!
//! The `reader` watches them. Each generation gets a task to `load` it, which may `pull` modules with its `logins` and
//! takes `turns` with other tenants. The supervisor then runs the programs like any others, and on the leader a
//! `writer` for each stores its `status`.
//!
//! The invariant: nothing that a tenant writes is acted on as the host, but for that status.

mod entry;
mod load;
mod logins;
mod progress;
mod pull;
mod reader;
mod status;
mod turns;
mod writer;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::JoinSet;

use self::entry::{Entry, Farewell};
use self::load::Workshop;
use self::progress::{Failure, Reason};
use self::reader::Reader;
use self::turns::Turns;
use super::reload::{Loads, Programs};
use crate::cluster::{Api, ConnectError, Connection, Notifier, Term};
use crate::manifest::load::{LoadOptions, Loader, Problem};
use crate::manifest::{Ceilings, Manifest, Verb, is_dns_label, tenant_of};
use crate::model::{Notice, Target};
use crate::observe::{FaultReason, Snapshot};

/// Stands where a problem of a mounted controller has its file.
const PLACE: &str = "Controller resources";
/// For the Event on a resource that has been deleted.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(next_help_heading = "Controller resources")]
pub(super) struct ResourceOptions {
    /// Also run the cluster's Controller resources, each as a service account of its own namespace
    // The page and explanations show every tenant's objects, and ask for no login.
    #[arg(long, conflicts_with = "expose_status")]
    pub from_cluster: bool,
    /// Only the resources of these namespaces [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = namespace, requires = "from_cluster")]
    resource_namespaces: Vec<String>,
    #[command(flatten)]
    ceilings: Ceilings,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    if is_dns_label(text.trim()) { Ok(text.trim().to_owned()) } else { Err("expected the name of a namespace") }
}

pub(super) struct Resources {
    connection: Arc<Connection>,
    api: Api,
    reader: Reader,
    workshop: Arc<Workshop>,
    /// By `NAMESPACE/NAME`.
    entries: BTreeMap<String, Entry>,
    /// As of the last `add_to`; see `Reader::behind`.
    behind: Vec<Option<String>>,
    writes: Arc<Turns>,
    farewells: JoinSet<()>,
    dry_run: bool,
}

impl Resources {
    pub fn new(
        options: &ResourceOptions,
        loader: Loader,
        load: LoadOptions,
        connection: &Arc<Connection>,
        dry_run: bool,
        changed: &Arc<Notify>,
    ) -> Result<Self, ConnectError> {
        let api = connection.api(None)?;
        Ok(Self {
            connection: connection.clone(),
            reader: Reader::new(api.clone(), &options.resource_namespaces, changed.clone()),
            api,
            workshop: Workshop::new(loader, load, options.ceilings.clone(), connection.clone(), changed.clone()),
            entries: BTreeMap::new(),
            behind: vec![None],
            writes: Arc::new(Turns::new(4, 16)),
            farewells: JoinSet::new(),
            dry_run,
        })
    }

    /// Looks at the resources afresh, and adds what they give to what the files gave.
    pub fn add_to(&mut self, loads: &mut Loads, term: Option<&Term>) {
        self.reader.start();
        self.behind = self.reader.behind(term.map(|term| term.began));
        let (mut earlier, mut farewells) = (std::mem::take(&mut self.entries), Vec::new());
        for (object, is_current) in self.reader.objects(term.map(|term| term.began)) {
            let name = object.key().to_string();
            let known = earlier.get(&name).is_some_and(|entry| entry.object.uid() == object.uid());
            let mut entry = known.then(|| earlier.remove(&name)).flatten().unwrap_or_else(|| Entry::new(&object));
            farewells.extend(entry.update(object, is_current, &self.workshop));
            let program = entry.progress.version.as_ref().map(|version| version.program.clone());
            match program {
                Some(program) => match clash(&program.manifest, &loads.programs) {
                    Some(failure) => entry.progress.failure = Some(failure),
                    None => _ = loads.programs.insert(name.clone(), program),
                },
                None if entry.progress.failure.is_none() => _ = loads.loading.insert(name.clone()),
                None => {}
            }
            if let Some(failure) = entry.progress.failure.as_ref().filter(|it| it.reason != Reason::Deleting) {
                let problem = Problem::of_path(Path::new(PLACE), &failure.cause);
                loads.problems.push(Problem { controller: Some(name.clone()), ..problem });
            }
            self.entries.insert(name, entry);
        }
        farewells.extend(earlier.values().filter_map(|gone| gone.farewell(None)));
        for farewell in farewells {
            self.warn_of(farewell, term);
        }
        loads.problems.extend(self.reader.problems().map(|cause| Problem::of_path(Path::new(PLACE), cause)));
    }

    /// Whether this controller may be started in the term that `add_to` was given. A standby's watch may be far behind,
    /// and still hold a resource that has been deleted.
    pub fn is_current(&self, controller: &str) -> bool {
        self.entries.get(controller).is_none_or(|entry| entry.is_current)
    }

    /// Whether a resource of this namespace that `add_to` did not give is known not to exist.
    pub fn knows_all_of(&self, namespace: &str) -> bool {
        !self.behind.iter().any(|scope| scope.as_ref().is_none_or(|scope| scope == namespace))
    }

    /// As of the last `report`.
    pub fn generation_in_use(&self, controller: &str) -> Option<i64> {
        self.entries.get(controller)?.generation_in_use()
    }

    /// What holds back the whole host.
    pub fn obstacle(&self) -> Option<String> {
        self.reader.obstacle()
    }

    /// Writes each status that is wrong. The snapshot must be the one that followed the last `add_to`.
    pub fn report(&mut self, snapshot: &Snapshot, term: Option<&Term>) {
        while self.farewells.try_join_next().is_some() {}
        let members: HashMap<_, _> = snapshot.members.iter().map(|member| (member.name(), member)).collect();
        let api = term.filter(|term| term.holds() && !self.dry_run).map(|term| self.api.during(term));
        let resource = self.reader.resource();
        for (name, entry) in &mut self.entries {
            let member = members.get(&**name).copied();
            entry.note_use(member);
            let (Some(api), Ok(resource), true) = (&api, &resource, entry.is_current) else { continue };
            let Some(status) = entry.next_status(name, member) else { continue };
            let (api, resource, turns) = (api.clone(), resource.clone(), self.writes.clone());
            let (key, uid) = (entry.object.key().clone(), entry.object.uid().to_owned());
            entry.writer.send(async move {
                let _turn = turns.take(key.namespace().unwrap_or_default()).await;
                api.replace_status(&resource, &key, &uid, &status).await
            });
        }
    }

    /// In the log, and to the tenant as an Event that its own account writes.
    fn warn_of(&mut self, Farewell { key, uid, account, kinds }: Farewell, term: Option<&Term>) {
        let controller = key.to_string();
        let message = format!(
            "controller {controller} was deleted, or lost its `finalizers` grant on {kinds}; an object that still has its \
             finalizer cannot be deleted until you apply the controller again, or run `trimtab release FILE --finalizer \
             NAME` on its old manifest"
        );
        tracing::warn!(controller, cause = message, "finalizers may be left");
        let (Some(term), Ok(api), false) = (term, self.connection.api(Some(&account)), self.dry_run) else { return };
        let (notifier, sending) = Notifier::new(api.during(term));
        let (target, reason) = (Target::new(&self.reader.kind, &key), FaultReason::Removed.name().to_owned());
        notifier.notify(Notice { controller, target, uid, is_news: true, warning: true, reason, message });
        self.farewells.spawn(async move { _ = tokio::time::timeout(FAREWELL_PATIENCE, sending).await });
    }
}

/// A mounted controller `shop` may apply as `trimtab/shop/web`, which is the field manager of the resource `shop/web`.
/// On one object, each would remove the other's fields.
fn clash(resource: &Manifest, programs: &Programs) -> Option<Failure> {
    let mounted = &programs.get(tenant_of(&resource.name)?)?.manifest;
    let applied = |manifest: &'_ Manifest| {
        let applies = |kind: &&_| manifest.allows(kind, Verb::Apply) || manifest.allows(kind, Verb::Status);
        let kinds = manifest.writes.keys().filter(applies);
        BTreeSet::from_iter(kinds.map(|kind| (kind.kind.to_string(), kind.group().to_owned())))
    };
    let is_apart = !mounted.namespaces.is_empty()
        && !resource.namespaces.is_empty()
        && !mounted.namespaces.iter().any(|namespace| resource.namespaces.contains(namespace));
    let (kind, _) = applied(mounted).intersection(&applied(resource)).next().filter(|_| !is_apart)?.clone();
    let cause = format!(
        "a mounted controller has the name of this namespace and writes {kind} too, so their field managers could be \
         the same; the administrator must rename it"
    );
    Some(Failure::new(Reason::Refused, [cause]))
}
