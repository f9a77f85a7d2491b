//! Shares out the room for waiting Events, and the requests that send them.
//!
//! The invariant: a namespace or an object whose Events are refused or hang uses up only what is its own. All that is
//! shared is the room, of which it always leaves some, and the slots, which it holds only for a moment and in its turn.

use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::{HashMap, HashMapExt};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, timeout};

use crate::model::{ApiError, Backoff};

/// For all namespaces together. One alone gets half of it.
const ROOM: usize = 20_000;
/// Requests under way, not counting slow ones.
const SLOTS: usize = 4;
const SLOW: Duration = Duration::from_millis(500);
/// Requests under way for one namespace, slow ones included, and how many of them may be retries.
const MOST_IN_NAMESPACE: usize = 16;
const MOST_RETRIES_IN_NAMESPACE: usize = 8;
/// No retry is planned after this long. The last then comes after 91 s, which outlasts a restart of the API server.
const PERSISTENCE: Duration = Duration::from_secs(75);

/// Each [`Place`] holds one reference to the slots, its namespace and its object, so those count who waits.
pub(super) struct Outbox {
    slots: Arc<Semaphore>,
    namespaces: HashMap<String, Weak<Lane>>,
    /// By UID.
    objects: HashMap<String, Weak<Mutex<()>>>,
}

struct Lane {
    requests: Semaphore,
    retries: Semaphore,
    /// Only its holder queues for a slot, so namespaces take turns.
    turn: Mutex<()>,
}

/// One Event's place in the outbox.
pub(super) struct Place {
    slots: Arc<Semaphore>,
    lane: Arc<Lane>,
    object: Arc<Mutex<()>>,
}

impl Outbox {
    pub fn new() -> Self {
        Self { slots: Arc::new(Semaphore::new(SLOTS)), namespaces: HashMap::new(), objects: HashMap::new() }
    }

    /// Refuses if the namespace and the object together have more waiting than there is room left.
    pub fn admit(&mut self, namespace: &str, uid: &str) -> Option<Place> {
        let left = ROOM.saturating_sub(Arc::strong_count(&self.slots) - 1);
        let lane = shared(&mut self.namespaces, namespace, || Lane {
            requests: Semaphore::new(MOST_IN_NAMESPACE),
            retries: Semaphore::new(MOST_RETRIES_IN_NAMESPACE),
            turn: Mutex::default(),
        });
        let object = shared(&mut self.objects, uid, Mutex::default);
        let waiting = Arc::strong_count(&lane) - 1 + Arc::strong_count(&object) - 1;
        (waiting <= left).then(|| Place { slots: self.slots.clone(), lane, object })
    }
}

fn shared<T>(known: &mut HashMap<String, Weak<T>>, name: &str, new: impl FnOnce() -> T) -> Arc<T> {
    if let Some(value) = known.get(name).and_then(Weak::upgrade) {
        return value;
    }
    if known.len() == known.capacity() {
        known.retain(|_, value| value.strong_count() > 0);
        known.reserve(known.len());
    }
    let value = Arc::new(new());
    known.insert(name.to_owned(), Arc::downgrade(&value));
    value
}

impl Place {
    /// Sends in its turn, and again while the failure may pass.
    pub async fn deliver<T, F>(self, send: impl Fn() -> F) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, ApiError>>,
    {
        let may_pass = |error: &ApiError| error.is_ambiguous() || error.code() == Some(429);
        let mut result = self.attempt(&send).await;
        let (failed_at, mut retries) = (Instant::now(), 0);
        while result.as_ref().is_err_and(may_pass) && failed_at.elapsed() < PERSISTENCE {
            sleep(Backoff::WATCH.after(retries).saturating_sub(SLOW).max(SLOW)).await;
            let _retry = permit(&self.lane.retries).await;
            result = self.attempt(&send).await;
            if result.is_err() {
                // Paces the retries of a namespace, however many of its Events fail.
                sleep(SLOW).await;
            }
            retries += 1;
        }
        result
    }

    async fn attempt<F: Future>(&self, send: &impl Fn() -> F) -> F::Output {
        // Yielding before it has queued would let a later Event of the object go first.
        let _object = tokio::task::unconstrained(self.object.lock()).await;
        let _request = permit(&self.lane.requests).await;
        let slot = {
            let _turn = self.lane.turn.lock().await;
            permit(&self.slots).await
        };
        let mut sending = pin!(send());
        if let Ok(result) = timeout(SLOW, &mut sending).await {
            return result;
        }
        drop(slot);
        sending.await
    }
}

async fn permit(semaphore: &Semaphore) -> SemaphorePermit<'_> {
    semaphore.acquire().await.expect("the semaphore is never closed")
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    fn refuse(code: u16) -> impl Future<Output = Result<(), ApiError>> {
        ready(Err(ApiError::new(code, "Refused", "")))
    }

    async fn wait_of(outbox: &mut Outbox, namespace: &str) -> Duration {
        sleep(Duration::from_millis(1)).await;
        let started = Instant::now();
        outbox.admit(namespace, "healthy").unwrap().deliver(|| ready(Ok(()))).await.unwrap();
        started.elapsed()
    }

    #[test]
    fn full_namespaces_and_objects_leave_room_for_the_others() {
        let mut outbox = Outbox::new();
        let mut places = Vec::from_iter((0..).map_while(|number| outbox.admit("a", &format!("a{number}"))));
        assert_eq!(places.len(), ROOM / 2 + 1);
        places.extend(std::iter::from_fn(|| outbox.admit("b", "one")));
        assert!(outbox.admit("b", "another").is_some());
        for namespace in 0..50 {
            places.extend(std::iter::from_fn(|| outbox.admit(&namespace.to_string(), &namespace.to_string())));
        }
        assert!(places.len() <= ROOM + 50 && outbox.admit("c", "c").is_some());
        drop(places);
        assert!(outbox.admit("a", "a0").is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn events_that_hang_hold_up_no_other_namespace_or_object() {
        let mut outbox = Outbox::new();
        for number in 0..1000 {
            tokio::spawn(outbox.admit("a", &number.to_string()).unwrap().deliver(pending::<Result<(), _>>));
            tokio::spawn(outbox.admit("b", "one").unwrap().deliver(pending::<Result<(), _>>));
        }
        assert!(wait_of(&mut outbox, "b").await <= SLOW);
        assert!(wait_of(&mut outbox, "c").await <= SLOW);
    }

    #[tokio::test(start_paused = true)]
    async fn refused_events_are_retried_at_a_bounded_rate_and_hold_up_none_beside_them() {
        static SENT: AtomicUsize = AtomicUsize::new(0);
        let mut outbox = Outbox::new();
        for number in 0..1000 {
            tokio::spawn(outbox.admit("a", &number.to_string()).unwrap().deliver(|| {
                SENT.fetch_add(1, Ordering::Relaxed);
                refuse(500)
            }));
        }
        sleep(Duration::from_secs(10)).await;
        assert_eq!(wait_of(&mut outbox, "a").await, Duration::ZERO);
        assert!((1100..=1160).contains(&SENT.load(Ordering::Relaxed)), "{SENT:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_failure_that_may_pass_is_retried_and_for_a_minute_and_a_half() {
        for (code, seconds) in [(500, 92), (429, 92), (403, 0), (404, 0)] {
            let started = Instant::now();
            assert!(Outbox::new().admit("a", "a").unwrap().deliver(|| refuse(code)).await.is_err());
            assert_eq!(started.elapsed().as_secs(), seconds, "{code}");
        }
    }
}
