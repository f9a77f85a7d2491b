//! A way to the API server on which a write outlives its sender's patience, and its sender.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use trimtab::controller::Environment;
use trimtab::decide::{Call, Moment};
use trimtab::model::{ApiError, CallHandle, Kind, KindInfo, Notice, Object, Progress, Target, Time, Write, Written};

use crate::world::{Link, pause};

/// The writes that have been sent and have not landed.
pub type UnderWay = Arc<Mutex<Vec<Write>>>;

pub struct Network {
    pub link: Link,
    pub under_way: UnderWay,
}

impl Environment for Network {
    fn write<'a>(&'a self, write: &'a Write) -> BoxFuture<'a, Result<Written, ApiError>> {
        async move {
            self.under_way.lock().push(write.clone());
            pause().await;
            let reply = {
                let (mut world, mut under_way) = (self.link.world.lock(), self.under_way.lock());
                match under_way.iter().position(|sent| sent == write) {
                    Some(_) if world.is_unlucky() => Err(ApiError::no_reply("bad luck")),
                    None => Err(ApiError::no_reply("bad luck")),
                    Some(place) => {
                        under_way.remove(place);
                        let is_refused = world.is_unlucky();
                        let reply = if is_refused {
                            Err(ApiError::new(403, "Injected", "bad luck"))
                        } else {
                            world.server.write(write)
                        };
                        world.note(
                            "write",
                            format_args!("{} {:?} -> {:?}", write.target, write.operation, reply.as_ref().err()),
                        );
                        reply
                    }
                }
            };
            pause().await;
            reply
        }
        .boxed()
    }

    fn now(&self) -> Time {
        self.link.now()
    }

    fn moment(&self) -> Moment {
        self.link.moment()
    }

    fn kind_info(&self, kind: &Kind) -> KindInfo {
        self.link.kind_info(kind)
    }

    fn nudge(&self) {}

    fn blocking(&self, work: Box<dyn FnOnce() + Send>) -> BoxFuture<'_, ()> {
        self.link.blocking(work)
    }

    fn fetch<'a>(&'a self, target: &'a Target) -> BoxFuture<'a, Result<Option<Object>, ApiError>> {
        self.link.fetch(target)
    }

    fn notify(&self, notice: Notice) {
        self.link.notify(notice);
    }

    fn call(&self, call: Call, delay: Duration, done: Box<dyn FnOnce(Progress) + Send>) -> CallHandle {
        self.link.call(call, delay, done)
    }
}
