//! Shares, timings and the invariant, on a paused clock. The end-to-end tests hold real Leases.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rand::prelude::*;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::leases::{Fitness, LeaseStore, Offer, Stored};
use super::sharder::Sharder;
use crate::cluster::lease::{Elector, Layouts, LeaseLock, LeaseOptions, LeaseReply, MOST_SHARDED, Replica};
use crate::cluster::term::Term;
use crate::model::{ApiError, Key, Shards};

const TICK: Duration = Duration::from_millis(100);

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Values under compare-and-swap.
#[derive(Default)]
struct Server {
    leases: BTreeMap<String, Value>,
    version: u64,
    requests: usize,
    listed: usize,
}

impl Server {
    fn send(&mut self, name: &str, body: Option<Value>) -> LeaseReply {
        let stored = self.leases.get(name).ok_or_else(|| ApiError::new(404, "NotFound", ""));
        let Some(mut lease) = body else { return stored.cloned() };
        let version = &lease["metadata"]["resourceVersion"];
        if if version.is_null() { stored.is_ok() } else { stored?["metadata"]["resourceVersion"] != *version } {
            return Err(ApiError::new(409, "Conflict", ""));
        }
        self.version += 1;
        lease["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.leases.insert(name.to_owned(), lease.clone());
        Ok(lease)
    }

    fn with_role(&self, role: &str) -> Vec<&Value> {
        self.leases.values().filter(|lease| lease["metadata"]["labels"]["trimtab.dev/lease"] == role).collect()
    }
}

#[derive(Clone, Default)]
struct Link {
    server: Arc<Mutex<Server>>,
    /// For a request, which arrives even if its sender has given up, and for the reply.
    delays: Arc<Mutex<(Duration, Duration)>>,
    /// Whether it has rights only to the leader's Lease.
    is_confined: Arc<Mutex<bool>>,
}

impl Link {
    fn exchange<T: Send + 'static>(
        &self,
        name: &str,
        answer: impl FnOnce(&mut Server) -> Result<T, ApiError> + Send + 'static,
    ) -> BoxFuture<'static, Result<T, ApiError>> {
        let (server, (there, back)) = (self.server.clone(), *self.delays.lock());
        let is_refused = *self.is_confined.lock() && name != "trimtab";
        let exchange = tokio::spawn(async move {
            sleep(there + Duration::from_millis(5)).await;
            server.lock().requests += 1;
            let reply = if is_refused { Err(ApiError::new(403, "Forbidden", "")) } else { answer(&mut server.lock()) };
            sleep(back).await;
            reply
        });
        exchange.map(Result::unwrap).boxed()
    }
}

impl LeaseLock for Link {
    fn send<'a>(&'a self, key: &'a Key, body: Option<&'a Value>) -> BoxFuture<'a, LeaseReply> {
        let (name, body) = (key.name().to_owned(), body.cloned());
        self.exchange(key.name(), move |server| server.send(&name, body))
    }
}

impl LeaseStore for Link {
    fn list<'a>(&'a self, _: Option<&'a str>, labels: &'a str) -> BoxFuture<'a, Result<Vec<Stored>, ApiError>> {
        let role = labels.rsplit('=').next().unwrap().to_owned();
        self.exchange("", move |server| {
            let leases = Vec::from_iter(server.with_role(&role).into_iter().map(serde::Deserialize::deserialize));
            server.listed += leases.len();
            Ok(leases.into_iter().map(Result::unwrap).collect())
        })
    }

    fn delete<'a>(&'a self, key: &'a Key, version: &'a str) -> BoxFuture<'a, Result<(), ApiError>> {
        let (name, version) = (key.name().to_owned(), version.to_owned());
        self.exchange(key.name(), move |server| {
            server.send(&name, Some(json!({"metadata": {"resourceVersion": version}})))?;
            server.leases.remove(&name);
            Ok(())
        })
    }
}

/// A replica, with as much of a supervisor as decides who writes.
struct Host {
    elector: Arc<Elector>,
    sharder: Arc<Sharder>,
    link: Link,
    tasks: Vec<AbortOnDropHandle<()>>,
    /// Each controller's `shards`.
    manifests: BTreeMap<String, Option<usize>>,
    fitness: Fitness,
    /// While it is set, no plan ends.
    is_busy: bool,
    /// For each controller: under which term it writes, and for which shards unless for all keys.
    work: BTreeMap<String, (Term, Option<Shards>)>,
}

impl Host {
    fn converge(&mut self) {
        let term = self.elector.term();
        self.elector.arrange(Layouts::take_vacated);
        self.work.retain(|name, (term, shards)| {
            let is_wanted = self.manifests.get(name).is_some_and(|count| count.is_some() == shards.is_some());
            term.holds() && (is_wanted || self.is_busy)
        });
        let mut running = BTreeMap::new();
        for (name, count) in &self.manifests {
            let start = || match count {
                Some(_) => Some((self.sharder.term_of(name)?, Some(Shards::default()))),
                None => Some((term.clone().filter(|_| !self.elector.arrange(|it| it.contains(name)))?, None)),
            };
            if !self.work.contains_key(name)
                && let Some(work) = start()
            {
                self.work.insert(name.clone(), work);
            }
            if let (Some(count), Some((_, Some(working)))) = (count, self.work.get_mut(name)) {
                if !self.is_busy {
                    *working = self.sharder.grants(name).shards;
                }
                running.insert(name.clone(), Some(Offer(self.fitness, None)));
                term.iter().for_each(|_| self.elector.arrange(|layouts| layouts.open(name, *count)));
            }
        }
        for name in self.sharder.controllers().iter().filter(|_| !self.is_busy) {
            self.sharder.give_back(name, &self.sharder.grants(name).recalled);
        }
        let has_layouts = term.is_some()
            && self.elector.arrange(|layouts| {
                layouts.close_unless(|name, count| self.manifests.get(name) == Some(&Some(count)));
                !layouts.is_empty()
            });
        self.sharder.want(has_layouts || self.manifests.values().any(Option::is_some), running);
    }

    fn writes(&self, controller: &str, key: &Key) -> bool {
        let work = self.work.get(controller).filter(|(term, _)| term.holds());
        work.is_some_and(|(_, shards)| shards.as_ref().is_none_or(|shards| shards.has_key(key)))
    }

    fn share(&self) -> usize {
        let work = self.work.values().filter(|(term, _)| term.holds());
        work.filter_map(|(_, shards)| Some(shards.as_ref()?.indexes().len())).sum()
    }

    fn cut_off(&self) {
        *self.link.delays.lock() = (seconds(3600), Duration::ZERO);
    }

    async fn stop(mut self) {
        self.tasks.clear();
        tokio::join!(self.elector.release(), self.sharder.leave());
    }
}

/// A host of 0.1.0, which runs every key if it has the Lease, and carries annotations along.
#[derive(Default)]
struct Elder {
    seen: Option<(Value, Instant)>,
    leads: bool,
}

impl Elder {
    fn try_to_lead(&mut self, server: &mut Server) {
        let mut lease = server.send("trimtab", None).unwrap_or(json!({"metadata": {"name": "trimtab"}}));
        let spec = &lease["spec"];
        self.seen.take_if(|(seen, _)| seen != spec);
        let age = self.seen.get_or_insert((spec.clone(), Instant::now())).1.elapsed();
        let is_free = matches!(spec["holderIdentity"].as_str(), None | Some("" | "elder"));
        self.leads = is_free || age >= seconds(spec["leaseDurationSeconds"].as_u64().unwrap());
        if self.leads {
            lease["spec"] = json!({"holderIdentity": "elder", "leaseDurationSeconds": 15, "renewTime": server.version});
            server.send("trimtab", Some(lease)).unwrap();
        }
    }
}

#[derive(Default)]
struct Fleet {
    server: Arc<Mutex<Server>>,
    hosts: Vec<Host>,
    elder: Option<Elder>,
    /// Of the hosts that join from now on.
    flags: &'static [&'static str],
}

fn manifests(counts: &[Option<usize>]) -> BTreeMap<String, Option<usize>> {
    counts.iter().enumerate().map(|(number, count)| (format!("c{number}"), *count)).collect()
}

impl Fleet {
    async fn of(hosts: usize, counts: &[Option<usize>]) -> Self {
        let mut fleet = Self::default();
        for _ in 0..hosts {
            fleet.join(counts);
            fleet.pass(seconds(1)).await;
        }
        fleet
    }

    fn join(&mut self, counts: &[Option<usize>]) {
        #[derive(Parser)]
        struct Flags {
            #[command(flatten)]
            lease: LeaseOptions,
        }
        let (link, options) = (
            Link { server: self.server.clone(), ..Link::default() },
            Flags::parse_from([""].iter().chain(self.flags)).lease,
        );
        let elector = Elector::on(Box::new(link.clone()), options, "default", Replica::default(), Arc::default());
        let sharder = Sharder::on(Box::new(link.clone()), elector.clone(), Arc::default());
        let tasks = [tokio::spawn(elector.clone().run()), tokio::spawn(sharder.clone().run())];
        let (tasks, manifests, work) = (tasks.map(AbortOnDropHandle::new).into(), manifests(counts), BTreeMap::new());
        self.hosts.push(Host { elector, sharder, link, tasks, manifests, fitness: Fitness::Fit, is_busy: false, work });
    }

    /// Of the first two controllers, how many hosts may write for each of some keys.
    fn writers(&self) -> impl Iterator<Item = usize> {
        let names = BTreeSet::from_iter(self.hosts.iter().flat_map(|host| host.manifests.keys().take(2)));
        let elder = usize::from(self.elder.as_ref().is_some_and(|elder| elder.leads));
        let keys = (0..24).map(|number| Key::new(None, &format!("team-{number}")));
        let all = names.into_iter().flat_map(move |name| keys.clone().map(move |key| (name, key)));
        all.map(move |(name, key)| self.hosts.iter().filter(|host| host.writes(name, &key)).count() + elder)
    }

    async fn pass(&mut self, time: Duration) {
        for _ in 0..time.as_millis() / TICK.as_millis() {
            sleep(TICK).await;
            self.hosts.iter_mut().for_each(Host::converge);
            self.elder.iter_mut().for_each(|elder| elder.try_to_lead(&mut self.server.lock()));
            assert!(self.writers().all(|writers| writers <= 1), "a key has two writers");
        }
    }

    async fn within(&mut self, limit: u64, is_done: impl Fn(&Self) -> bool) {
        let end = Instant::now() + seconds(limit);
        while !is_done(self) {
            assert!(Instant::now() < end, "after {limit} s the shares are {:?}", self.shares());
            self.pass(TICK).await;
        }
    }

    fn shares(&self) -> Vec<usize> {
        let mut shares = Vec::from_iter(self.hosts.iter().map(Host::share));
        shares.sort_unstable();
        shares
    }

    fn is_served(&self) -> bool {
        self.writers().all(|writers| writers == 1)
    }

    fn count(&self, role: &str) -> usize {
        self.server.lock().with_role(role).len()
    }
}

#[tokio::test(start_paused = true)]
async fn shares_are_even_soon_after_a_replica_joins_or_leaves() {
    let mut fleet = Fleet::of(1, &[Some(12)]).await;
    fleet.within(5, |fleet| fleet.shares() == [12]).await;
    for shares in [&[6, 6][..], &[4, 4, 4], &[3, 3, 3, 3], &[2, 2, 2, 3, 3]] {
        fleet.join(&[Some(12)]);
        fleet.within(8, |fleet| fleet.shares() == shares).await;
    }
    for shares in [&[3, 3, 3, 3][..], &[4, 4, 4], &[6, 6], &[12]] {
        fleet.hosts.remove(0).stop().await;
        fleet.within(5, |fleet| fleet.shares() == shares).await;
    }
    assert_eq!((fleet.count("shard"), fleet.count("replica")), (12, 1));
}

#[tokio::test(start_paused = true)]
async fn the_remainders_of_several_controllers_go_to_different_replicas() {
    let mut fleet = Fleet::of(3, &[Some(4), Some(4), Some(4), Some(1), Some(1), Some(1)]).await;
    fleet.within(10, |fleet| fleet.shares() == [5, 5, 5]).await;
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_is_cut_off_stops_at_its_deadline_and_the_others_work_on_and_take_over() {
    // The first one leads.
    for lost in [0, 1] {
        let mut fleet = Fleet::of(3, &[Some(6)]).await;
        fleet.within(10, |fleet| fleet.shares() == [2, 2, 2]).await;
        let terms = Vec::from_iter(fleet.hosts.iter().map(|host| host.work["c0"].0.clone()));
        fleet.hosts[lost].cut_off();
        fleet.pass(seconds(10)).await;
        assert_eq!(fleet.shares(), [0, 2, 2]);
        fleet.within(12, |fleet| fleet.shares() == [0, 3, 3]).await;
        fleet.pass(seconds(60)).await;
        assert_eq!(Vec::from_iter(terms.iter().map(Term::holds)), [lost != 0, lost != 1, true]);
        assert_eq!(fleet.count("replica"), 2, "the dead one's Lease is deleted");

        *fleet.hosts[lost].link.delays.lock() = Default::default();
        fleet.within(15, |fleet| fleet.shares() == [2, 2, 2]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_count_changes_when_the_leaders_does_and_the_old_leases_go() {
    let mut fleet = Fleet::of(3, &[None]).await;
    fleet.pass(seconds(10)).await;
    assert_eq!(fleet.server.lock().leases.len(), 1, "without shards there is only the leader's Lease");
    for count in [Some(3), Some(9), Some(6), None, Some(3)] {
        for host in (0..3).rev() {
            fleet.hosts[host].manifests = manifests(&[count]);
            fleet.pass(seconds(3)).await;
        }
        let (shards, replicas) = count.map_or((0, 0), |count| (count, 3));
        fleet.within(10, |fleet| fleet.is_served() && fleet.shares() == [shards / 3; 3]).await;
        fleet.within(5, |fleet| (fleet.count("shard"), fleet.count("replica")) == (shards, replicas)).await;
    }
    fleet.hosts.iter_mut().for_each(|host| host.manifests.clear());
    fleet.within(10, |fleet| fleet.server.lock().leases.len() == 1).await;
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_may_no_longer_list_leases_waits_until_no_term_can_be_left() {
    let mut fleet = Fleet::of(2, &[Some(4)]).await;
    fleet.within(10, |fleet| fleet.shares() == [2, 2]).await;
    *fleet.hosts[0].link.is_confined.lock() = true;
    fleet.hosts[0].manifests = manifests(&[None]);
    fleet.hosts[1].is_busy = true;
    fleet.within(50, |fleet| fleet.hosts[0].work.get("c0").is_some_and(|(_, shards)| shards.is_none())).await;
}

#[tokio::test(start_paused = true)]
async fn a_host_that_knows_no_shards_never_leads_beside_them() {
    let mut fleet = Fleet { elder: Some(Elder::default()), ..Fleet::default() };
    fleet.pass(seconds(1)).await;
    (0..3).for_each(|_| fleet.join(&[Some(6)]));
    fleet.pass(seconds(60)).await;
    assert_eq!(fleet.shares(), [0, 0, 0]);
    fleet.elder = None;
    fleet.within(30, |fleet| fleet.shares() == [2, 2, 2]).await;

    // It tries twenty times as often as they do.
    fleet.elder = Some(Elder::default());
    let leader = fleet.hosts.iter().position(|host| host.elector.term().is_some()).unwrap();
    fleet.hosts.remove(leader).stop().await;
    fleet.within(5, |fleet| fleet.shares() == [3, 3]).await;
    // These hold shards, and none of them tries to lead.
    fleet.hosts.iter_mut().for_each(|host| drop(host.tasks.remove(0)));
    fleet.within(60, |fleet| fleet.elder.as_ref().unwrap().leads).await;
    fleet.pass(seconds(30)).await;
}

#[tokio::test(start_paused = true)]
async fn a_replica_with_longer_timings_than_the_leaders_works_but_not_past_the_reservation() {
    let mut fleet = Fleet::of(1, &[Some(4)]).await;
    fleet.flags = &["--leader-elect-lease-duration=2h", "--leader-elect-renew-deadline=1h"];
    fleet.join(&[Some(4)]);
    fleet.within(10, |fleet| fleet.shares() == [2, 2]).await;
    fleet.elder = Some(Elder::default());
    fleet.hosts.iter().for_each(Host::cut_off);
    fleet.within(60, |fleet| fleet.elder.as_ref().unwrap().leads).await;
}

#[tokio::test(start_paused = true)]
async fn shards_leave_a_replica_that_is_unfit_only_for_one_that_is_fit() {
    let mut fleet = Fleet::of(2, &[Some(4)]).await;
    for (fitness, shares) in [
        ([Fitness::Ailing, Fitness::Fit], [2, 2]),
        ([Fitness::Unfit, Fitness::Ailing], [2, 2]),
        ([Fitness::Unfit, Fitness::Fit], [0, 4]),
    ] {
        fleet.hosts.iter_mut().zip(fitness).for_each(|(host, fitness)| host.fitness = fitness);
        fleet.pass(seconds(10)).await;
        assert_eq!([0, 1].map(|host| fleet.hosts[host].share()), shares);
    }
}

#[tokio::test(start_paused = true)]
async fn leases_that_are_deleted_by_hand_give_no_key_two_writers() {
    let mut fleet = Fleet::of(3, &[Some(6)]).await;
    fleet.within(10, |fleet| fleet.shares() == [2, 2, 2]).await;
    fleet.pass(seconds(5)).await;
    fleet.server.lock().leases.retain(|name, _| name == "trimtab");
    fleet.pass(seconds(5)).await;
    fleet.within(30, |fleet| fleet.shares() == [2, 2, 2] && fleet.count("shard") == 6).await;
}

#[tokio::test(start_paused = true)]
async fn a_thousand_controllers_cost_no_more_requests_than_one() {
    let mut fleet = Fleet::of(3, &[Some(4); 1000]).await;
    fleet.within(27, |fleet| fleet.shares() == [1333, 1333, 1334]).await;
    fleet.pass(seconds(5)).await;
    let counts = |fleet: &Fleet| {
        let server = fleet.server.lock();
        (server.requests, server.listed)
    };
    let before = counts(&fleet);
    fleet.pass(seconds(32)).await;
    let (requests, listed) = (counts(&fleet).0 - before.0, counts(&fleet).1 - before.1);
    assert!(requests <= 32 * 7 && listed <= 32 * 400, "{requests} requests, {listed} Leases listed");
    fleet.hosts.remove(0);
    fleet.within(40, |fleet| fleet.shares() == [2000, 2000]).await;
}

#[test]
fn the_leaders_lease_has_room_for_so_many_sharded_controllers() {
    let mut layouts = Layouts::default();
    let name = |number: usize| format!("{}/{number:063}", "n".repeat(63));
    (0..=MOST_SHARDED).for_each(|number| layouts.open(&name(number), 256));
    assert_eq!([0, MOST_SHARDED - 1, MOST_SHARDED].map(|it| layouts.has_room_for(&name(it))), [true, true, false]);
    assert!(!layouts.contains(&name(MOST_SHARDED)));
    let offers = BTreeMap::from_iter((0..MOST_SHARDED).map(|it| (name(it), Offer(Fitness::Ailing, Some(i64::MAX)))));
    assert!(json!(offers).to_string().len() < 200 << 10);
}

#[tokio::test(start_paused = true)]
async fn no_key_has_two_writers_whatever_is_late_lost_or_changed() {
    for seed in 0..30 {
        println!("seed {seed}");
        let mut dice = StdRng::seed_from_u64(seed);
        let counts =
            |dice: &mut StdRng| [0, 1].map(|_| *[None, Some(1), Some(4), Some(4), Some(7)].choose(dice).unwrap());
        let mut fleet = Fleet::of(3, &counts(&mut dice)).await;
        fleet.elder = (seed % 3 == 0).then(Elder::default);
        for _ in 0..40 {
            let host = dice.random_range(0..fleet.hosts.len());
            let delay =
                |dice: &mut StdRng| Duration::from_millis(*[0, 0, 900, 4000, 12_000, 40_000].choose(dice).unwrap());
            match dice.random_range(0..9) {
                0 => fleet.join(&counts(&mut dice)),
                1 if fleet.hosts.len() > 2 => drop(tokio::spawn(fleet.hosts.remove(host).stop())),
                2 if fleet.hosts.len() > 2 => drop(fleet.hosts.remove(host)),
                3 | 4 => fleet.hosts[host].manifests = manifests(&counts(&mut dice)),
                5 => *fleet.hosts[host].link.delays.lock() = (delay(&mut dice), delay(&mut dice)),
                6 => fleet.hosts[host].is_busy = true,
                _ => (*fleet.hosts[host].link.delays.lock(), fleet.hosts[host].is_busy) = Default::default(),
            }
            fleet.pass(TICK * dice.random_range(1..80)).await;
        }
        fleet.elder = None;
        for host in &mut fleet.hosts {
            (*host.link.delays.lock(), host.is_busy, host.manifests) =
                (Default::default(), false, manifests(&[Some(5), None]));
        }
        let is_even =
            |shares: Vec<usize>| shares.iter().sum::<usize>() == 5 && shares[shares.len() - 1] - shares[0] <= 1;
        fleet.within(60, |fleet| fleet.is_served() && is_even(fleet.shares())).await;
    }
}
