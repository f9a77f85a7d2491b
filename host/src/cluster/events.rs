//! Kubernetes Events: sent in the background, with repeats merged and floods combined.
//!
//! kube's `Recorder` merges Events whose messages differ, which loses the later message; it makes a request for every
//! repeat, and forgets all at a restart.

mod delivery;
mod outbox;

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashMapExt};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};

use self::delivery::{Delivery, event_key};
use self::outbox::{Outbox, Place};
use super::api::Api;
use super::rate::TokenBucket;
use crate::model::{ApiError, Key, Notice};

const MOST_REMEMBERED: usize = 4096;
/// Repeats within this time only add to the count that a later one sends.
const REPEAT_INTERVAL: Duration = Duration::from_secs(300);
/// For each object.
const BURST: u32 = 100;
const REFILL: Duration = Duration::from_secs(10);
/// How many notices are sorted before other tasks get their turn.
const BATCH: usize = 16;

/// The channel needs no bound, since its reader waits for nothing else. The outbox has one.
pub struct Notifier(mpsc::UnboundedSender<Notice>);

/// Stores an Event, and returns its count.
type Store = Arc<dyn Fn(Arc<Delivery>) -> BoxFuture<'static, Result<u64, ApiError>> + Send + Sync>;

impl Notifier {
    /// The future sends the Events. It ends when the notifier is dropped and all are sent.
    pub fn new(api: Api) -> (Self, impl Future<Output = ()>) {
        let api = api.with_own_share();
        Self::through(Arc::new(move |delivery| {
            let api = api.clone();
            async move { delivery.send(&api).await }.boxed()
        }))
    }

    fn through(store: Store) -> (Self, impl Future<Output = ()>) {
        let (sender, notices) = mpsc::unbounded_channel();
        let sink = EventSink {
            store,
            outbox: Outbox::new(),
            deliveries: FuturesUnordered::new(),
            under_way: HashMap::new(),
            sent: HashMap::new(),
            buckets: HashMap::new(),
            combined: HashMap::new(),
        };
        (Self(sender), sink.run(notices))
    }

    pub fn notify(&self, notice: Notice) {
        if let Err(error) = self.0.send(notice) {
            tracing::debug!(controller = error.0.controller, "dropped an Event: its controller has stopped");
        }
    }
}

struct EventSink {
    store: Store,
    outbox: Outbox,
    /// Each ends with the Event's count, if it was stored.
    deliveries: FuturesUnordered<BoxFuture<'static, (Key, Option<u64>)>>,
    /// The Events of those, and how often each has been repeated meanwhile.
    under_way: HashMap<Key, u64>,
    sent: HashMap<Key, SentEvent>,
    /// By the object's UID.
    buckets: HashMap<String, TokenBucket>,
    /// By UID and reason: the latest news that found its bucket empty, and how many did.
    combined: HashMap<(String, String), (Notice, u64, Place)>,
}

struct SentEvent {
    at: Instant,
    count: u64,
}

impl EventSink {
    async fn run(mut self, mut notices: mpsc::UnboundedReceiver<Notice>) {
        let (mut refills, mut batch) = (tokio::time::interval(REFILL), Vec::new());
        refills.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                count = notices.recv_many(&mut batch, BATCH) => match count {
                    0 => break,
                    _ => batch.drain(..).for_each(|notice| self.report(notice)),
                },
                Some((key, count)) = self.deliveries.next() => self.finish(key, count),
                _ = refills.tick(), if !self.combined.is_empty() => self.send_combined(false),
            }
        }
        self.send_combined(true);
        while self.deliveries.next().await.is_some() {}
    }

    fn report(&mut self, notice: Notice) {
        let (key, group) = (event_key(&notice), (notice.uid.clone(), notice.reason.clone()));
        if let Some(repeats) = self.under_way.get_mut(&key) {
            *repeats += 1;
        } else if let Some(sent) = self.sent.get_mut(&key)
            && sent.at.elapsed() < REPEAT_INTERVAL
        {
            sent.count += 1;
        } else if self.take_token(&notice) {
            if let Some(place) = self.admit(&notice, &key) {
                self.deliver(notice, key, 1, place);
            }
        } else if !notice.is_news {
            let (controller, object) = (&notice.controller, notice.target.to_string());
            tracing::debug!(controller, object, "dropped an Event: too many for this object");
        } else if let Some((latest, count, _)) = self.combined.get_mut(&group) {
            (*latest, *count) = (notice, *count + 1);
        } else if let Some(place) = self.admit(&notice, &key) {
            self.combined.insert(group, (notice, 1, place));
        }
    }

    fn admit(&mut self, notice: &Notice, key: &Key) -> Option<Place> {
        let place = self.outbox.admit(key.namespace().expect("an Event has a namespace"), &notice.uid);
        if place.is_none() {
            let (controller, object) = (&notice.controller, notice.target.to_string());
            tracing::warn!(controller, object, "dropped an Event: too many are waiting in its namespace");
        }
        place
    }

    /// In the words of client-go's aggregator. At the end there is no later token to wait for.
    fn send_combined(&mut self, is_end: bool) {
        for (group, (latest, count, place)) in std::mem::take(&mut self.combined) {
            let notice =
                Notice { message: format!("(combined from similar events): {}", latest.message), ..latest.clone() };
            let key = event_key(&notice);
            if is_end || !self.under_way.contains_key(&key) && self.take_token(&notice) {
                self.deliver(notice, key, count, place);
            } else {
                self.combined.insert(group, (latest, count, place));
            }
        }
    }

    fn take_token(&mut self, notice: &Notice) -> bool {
        if self.buckets.len() == self.buckets.capacity() {
            self.buckets.retain(|_, bucket| !bucket.is_full());
            self.buckets.reserve(self.buckets.len());
        }
        self.buckets.entry(notice.uid.clone()).or_insert_with(|| TokenBucket::new(REFILL, BURST)).take()
    }

    /// Adds `added` to the Event's count.
    fn deliver(&mut self, notice: Notice, key: Key, added: u64, place: Place) {
        let (store, earlier) = (self.store.clone(), self.sent.get(&key).map(|sent| sent.count));
        self.under_way.insert(key.clone(), 0);
        let delivery = Arc::new(Delivery { notice, key, earlier, added });
        self.deliveries.push(Box::pin(async move {
            let result = place.deliver(|| store(delivery.clone())).await;
            // An Event goes with its namespace, so one that comes too late for it is no loss.
            if let Err(error) = &result
                && !error.has_cause("NamespaceTerminating")
                && !error.is_absent()
            {
                let Notice { controller, target, reason, .. } = &delivery.notice;
                let (object, cause) = (target.to_string(), error.to_string());
                tracing::warn!(controller, object, reason, cause, "could not send an Event");
            }
            (delivery.key.clone(), result.ok())
        }));
    }

    fn finish(&mut self, key: Key, count: Option<u64>) {
        if let (Some(repeats), Some(count)) = (self.under_way.remove(&key), count) {
            if self.sent.len() >= MOST_REMEMBERED {
                self.sent.clear();
            }
            self.sent.insert(key, SentEvent { at: Instant::now(), count: count + repeats });
        }
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use tokio::time::sleep;

    use super::*;
    use crate::model::{Kind, Target};

    /// The second, message and count of each Event that was stored.
    type Stored = Arc<Mutex<Vec<(u64, String, u64)>>>;

    /// Storing takes a millisecond.
    fn notifier() -> (Notifier, Stored) {
        let (stored, started) = (Stored::default(), Instant::now());
        let log = stored.clone();
        let (notifier, sending) = Notifier::through(Arc::new(move |delivery| {
            let count = delivery.earlier.unwrap_or(0) + delivery.added;
            log.lock().push((started.elapsed().as_secs(), delivery.notice.message.clone(), count));
            sleep(Duration::from_millis(1)).map(move |()| Ok(count)).boxed()
        }));
        tokio::spawn(sending);
        (notifier, stored)
    }

    fn notice(name: &str, message: impl ToString, is_news: bool) -> Notice {
        let (target, message) = (Target::new(&Kind::pod(), &Key::new(Some("a"), name)), message.to_string());
        Notice {
            controller: "c".into(),
            target,
            uid: name.into(),
            is_news,
            warning: false,
            reason: "R".into(),
            message,
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_object_gets_a_hundred_events_at_once_and_then_one_every_ten_seconds() {
        let (notifier, stored) = notifier();
        (0..103).for_each(|number| notifier.notify(notice("one", number, true)));
        notifier.notify(notice("one", "no news", false));
        sleep(Duration::from_secs(1)).await;
        notifier.notify(notice("another", "its own", true));
        sleep(Duration::from_secs(18)).await;
        notifier.notify(notice("one", "too early", false));
        sleep(Duration::from_secs(2)).await;
        ["in time", "too many"].into_iter().for_each(|message| notifier.notify(notice("one", message, false)));
        sleep(Duration::from_secs(60)).await;

        let mut wanted = Vec::from_iter((0..100).map(|number| (0, number.to_string(), 1)));
        wanted.push((1, "its own".into(), 1));
        wanted.push((10, "(combined from similar events): 102".into(), 3));
        wanted.push((21, "in time".into(), 1));
        assert_eq!(*stored.lock(), wanted);
    }

    #[tokio::test(start_paused = true)]
    async fn repeats_are_counted_without_a_request_also_while_the_event_is_under_way() {
        let (notifier, stored) = notifier();
        for pause in [0, 1, 300, 1] {
            notifier.notify(notice("one", "same", true));
            if pause > 0 {
                sleep(Duration::from_secs(pause)).await;
            }
        }
        assert_eq!(*stored.lock(), [(0, "same".to_owned(), 1), (301, "same".to_owned(), 4)]);
    }
}
