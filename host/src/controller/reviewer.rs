//! Puts the API server's questions to one version of a controller. It has no queue and writes nothing, so every replica
//! has one.

use std::sync::Arc;

use super::environment::Environment;
use super::report::Observer;
use super::shared::Shared;
use super::view::CacheView;
use super::warn::public_cause;
use super::wiring::Wiring;
use crate::decide::{CheckedReply, review};
use crate::model::{Failure, Review};

pub struct Reviewer {
    pub wiring: Arc<Wiring>,
    shared: Arc<Shared>,
}

impl Reviewer {
    /// The wiring's informers must be filled, unless it is only asked to convert.
    pub fn new(wiring: Arc<Wiring>, environment: Arc<dyn Environment>, observers: Vec<Arc<dyn Observer>>) -> Self {
        for observer in &observers {
            observer.wired(&wiring.program, &|kind| environment.kind_info(kind));
        }
        Self { shared: Shared::new(wiring.clone(), environment, Arc::default(), observers), wiring }
    }

    /// A failure goes to whoever sent the request, so it holds no Secret.
    pub async fn review(&self, policy: &str, question: Review) -> Result<CheckedReply, Failure> {
        let (question, moment) = (Arc::new(question), self.shared.environment.moment());
        let (shared, wiring, policy) = (self.shared.clone(), self.wiring.clone(), policy.to_owned());
        let call = move |view: &mut CacheView| {
            let program = &*wiring.program;
            let reviewed = review(&program.manifest.sources, &program.policies[&policy], &question, moment, view);
            if !view.is_waiting() {
                for observer in &shared.observers {
                    observer.reviewed(program, &reviewed);
                }
            }
            reviewed.checked.map_err(|Failure { kind, message }| {
                Failure::new(kind, public_cause(&shared, &wiring, &[reviewed.decision], message))
            })
        };
        CacheView::new(&self.shared, self.wiring.clone(), None).ask(call).await?
    }
}
