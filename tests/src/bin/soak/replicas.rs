//! Two hosts, or three that share shards, and what befalls them.

use std::collections::BTreeMap;
use std::time::Instant;

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use trimtab_testbed::prelude::*;

use crate::memory::Memory;

/// The first is never ended, so that its memory tells of the whole run.
const NAMES: [&str; 3] = ["veteran", "recruit", "cadet"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Blow {
    Kill,
    Terminate,
    /// Too short to lose the lease.
    Pause,
    Suspend,
    RestartApiServer,
    /// A restart after which every watch must list again.
    Compact,
}

pub struct Replicas<'a> {
    ns: &'a Namespace,
    hosts: Vec<Host>,
    is_sharded: bool,
    /// Drawn without replacement, so that a short run meets each kind too.
    deck: Vec<Blow>,
    next_blow: Instant,
    suspended: Option<(usize, Instant)>,
    dealt: BTreeMap<Blow, u32>,
    memory: Memory,
    sampled: Instant,
}

fn seconds_from_now(seconds: u64) -> Instant {
    Instant::now() + Duration::from_secs(seconds)
}

impl<'a> Replicas<'a> {
    pub fn start(launch: &Launch, ns: &'a Namespace, is_sharded: bool) -> Self {
        let start = |name: &&str| launch.clone().flags(["--leader-elect"]).env("HOSTNAME", name).start();
        Self {
            ns,
            hosts: NAMES[..if is_sharded { 3 } else { 2 }].iter().map(start).collect(),
            is_sharded,
            deck: Vec::new(),
            next_blow: seconds_from_now(10),
            suspended: None,
            dealt: BTreeMap::new(),
            memory: Memory::default(),
            sampled: Instant::now(),
        }
    }

    pub fn tick(&mut self, start: Instant, random: &mut StdRng) {
        self.hosts.iter().for_each(|host| assert_eq!(host.process.exit_status(), None, "a host ended by itself"));
        if let Some((index, _)) = self.suspended.take_if(|(_, until)| *until <= Instant::now()) {
            self.hosts[index].process.signal(Signal::CONT);
        }
        if self.sampled.elapsed().as_secs() >= 1 && !matches!(self.suspended, Some((0, _))) {
            self.sampled = Instant::now();
            self.memory.sample(&self.hosts[0]);
        }
        if self.suspended.is_none()
            && self.next_blow <= Instant::now()
            && let Some(leader) = self.leader()
        {
            let victim = if self.is_sharded { random.random_range(0..self.hosts.len()) } else { leader };
            let (blow, second) = (self.draw(victim, random), start.elapsed().as_secs());
            println!("{second:>5} s  {blow:?} for the {}, while the {} leads", NAMES[victim], NAMES[leader]);
            *self.dealt.entry(blow).or_default() += 1;
            self.deal(blow, victim, random);
            let calm = Duration::from_secs(random.random_range(2..15));
            self.next_blow = self.suspended.map_or(Instant::now(), |(_, until)| until) + calm;
        }
    }

    fn leader(&self) -> Option<usize> {
        self.hosts.iter().position(|host| host.count("leader_election_master_status", &[]) == 1)
    }

    fn draw(&mut self, victim: usize, random: &mut StdRng) -> Blow {
        if self.deck.is_empty() {
            self.deck = vec![Blow::Kill, Blow::Kill, Blow::Terminate, Blow::Pause, Blow::Suspend];
            self.deck.extend([Blow::RestartApiServer, Blow::Compact]);
            self.deck.shuffle(random);
        }
        let spared = |blow: &mut Blow| victim == 0 && matches!(blow, Blow::Kill | Blow::Terminate);
        self.deck.pop_if(|blow| !spared(blow)).unwrap_or(Blow::Suspend)
    }

    fn deal(&mut self, blow: Blow, victim: usize, random: &mut StdRng) {
        let host = &mut self.hosts[victim];
        match blow {
            Blow::Kill => host.process.kill(),
            Blow::Terminate => assert_eq!(host.stop().code(), Some(0)),
            Blow::Pause | Blow::Suspend => {
                host.process.signal(Signal::STOP);
                let seconds = random.random_range(if blow == Blow::Pause { 1..8 } else { 12..26 });
                self.suspended = Some((victim, seconds_from_now(seconds)));
            }
            Blow::RestartApiServer => self.ns.cluster.restart_api_server(),
            Blow::Compact => self.ns.cluster.force_gone(),
        }
        if matches!(blow, Blow::Kill | Blow::Terminate) {
            *host = host.launch.spawn();
        }
    }

    pub fn recover(&mut self) {
        self.suspended.take().inspect(|(index, _)| self.hosts[*index].process.signal(Signal::CONT));
    }

    pub fn writes(&self) -> usize {
        self.hosts.iter().map(|host| host.activity().writes).sum()
    }

    pub fn report(&self) {
        self.hosts.iter().for_each(Host::wait_until_ready);
        let transitions = &self.ns.get(LEASE, "trimtab")["spec"]["leaseTransitions"];
        println!("Faults: {:?}. The lease changed hands {transitions} times.", self.dealt);
        for host in &self.hosts {
            assert_eq!(host.count("trimtab_hot_loops_total", &[]), 0);
            assert!(!host.log().contains("panicked"), "{}", host.log());
        }
        if self.is_sharded {
            let shares = eventually_some("the shards are shared evenly", || {
                let shares = Vec::from_iter(self.hosts.iter().map(|host| host.count("trimtab_shard_held", &[])));
                let is_whole = shares.iter().sum::<u64>() == self.hosts[0].count("trimtab_shards", &[]);
                (is_whole && shares.iter().max()? - shares.iter().min()? <= 1).then_some(shares)
            });
            println!("The hosts hold {shares:?} shards.");
        }
        println!("The {} ran throughout, and reconciled {} times.", NAMES[0], self.hosts[0].reconciles());
        self.memory.assert_flat();
    }
}
