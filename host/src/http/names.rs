//! Name resolution. The system's resolver blocks and cannot be cancelled, so it runs on threads of its own.
//! hyper-util's resolver uses tokio's, where a silent DNS server would take all those that policies run on.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, ToSocketAddrs};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

const MOST_THREADS: usize = 64;

/// The system's own words, for all calls that waited for the lookup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct LookupError(pub String);

impl From<io::Error> for LookupError {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}

type Resolution = Result<Vec<IpAddr>, LookupError>;

struct Resolver {
    look_up: fn(&str) -> io::Result<Vec<IpAddr>>,
    threads: Semaphore,
    /// Calls to one name share a lookup, so a slow name takes one thread.
    under_way: Mutex<BTreeMap<String, watch::Receiver<Option<Resolution>>>>,
}

pub(super) async fn resolve(host: &str) -> Resolution {
    static SYSTEM: Resolver = Resolver::new(|name| Ok((name, 0).to_socket_addrs()?.map(|found| found.ip()).collect()));
    match host.parse() {
        Ok(ip) => Ok(vec![ip]),
        Err(_) => SYSTEM.resolve(host).await,
    }
}

impl Resolver {
    const fn new(look_up: fn(&str) -> io::Result<Vec<IpAddr>>) -> Self {
        Self { look_up, threads: Semaphore::const_new(MOST_THREADS), under_way: Mutex::new(BTreeMap::new()) }
    }

    async fn resolve(&'static self, name: &str) -> Resolution {
        let mut lookup = self.join_or_start(name).await?;
        let answer = lookup.wait_for(Option::is_some).await.ok().and_then(|answer| answer.clone());
        answer.unwrap_or_else(|| Err(LookupError("the resolver failed".into())))
    }

    async fn join_or_start(&'static self, name: &str) -> io::Result<watch::Receiver<Option<Resolution>>> {
        let thread = self.threads.acquire().await.map_err(io::Error::other)?;
        let mut under_way = self.under_way.lock();
        if let Some(lookup) = under_way.get(name) {
            return Ok(lookup.clone());
        }
        let ((report, lookup), own) = (watch::channel(None), name.to_owned());
        std::thread::Builder::new().name("resolve".into()).spawn(move || {
            let answer = (self.look_up)(&own).map_err(LookupError::from);
            self.under_way.lock().remove(&own);
            report.send_replace(Some(answer));
            drop(thread);
        })?;
        under_way.insert(name.to_owned(), lookup.clone());
        Ok(lookup)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_slow_name_takes_one_thread_and_holds_up_no_other_name() {
        static LOOKUPS: AtomicUsize = AtomicUsize::new(0);
        static RELEASE: Barrier = Barrier::new(2);
        static RESOLVER: Resolver = Resolver::new(|name| {
            LOOKUPS.fetch_add(1, Ordering::SeqCst);
            if name == "slow" {
                RELEASE.wait();
                return Err(io::Error::other("no answer"));
            }
            Ok(vec![[192, 0, 2, 1].into()])
        });
        let slow = join_all((0..3 * MOST_THREADS).map(|_| RESOLVER.join_or_start("slow"))).await;
        for _ in 0..2 {
            assert_eq!(RESOLVER.resolve("quick").await, Ok(vec![[192, 0, 2, 1].into()]));
        }
        RELEASE.wait();
        for lookup in slow {
            assert_eq!(
                *lookup.unwrap().wait_for(Option::is_some).await.unwrap(),
                Some(Err(LookupError("no answer".into())))
            );
        }
        assert_eq!(LOOKUPS.load(Ordering::SeqCst), 3, "one for the slow name, and no answer is kept");
    }
}
