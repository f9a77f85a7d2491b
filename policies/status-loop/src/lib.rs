//! Drops updates in which only status changed, so that a reconciler is not woken by its own report.

#[cfg(test)]
mod tests;

use trimtab_sdk::prelude::*;

/// `generation` is among them because a status write raises it on a CRD with no status subresource.
const ALWAYS_IGNORED: [&str; 4] =
    ["status", "metadata.resourceVersion", "metadata.generation", "metadata.managedFields"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StatusLoop {
    ignore: Vec<FieldPath>,
}

impl Policy for StatusLoop {
    fn needs(&self, setup: &Setup) -> Needs {
        setup.shown().iter().copied().fold(Needs::new(), Needs::whole).nothing_else()
    }
}

impl Predicate for StatusLoop {
    fn filter(&self, _: &Context, event: &Event) -> Result<Verdict> {
        if event.update().is_none() {
            return Ok(Verdict::keep(if event.after().is_some() { "created" } else { "deleted" }));
        }
        let ignored = ALWAYS_IGNORED.into_iter().chain(self.ignore.iter().map(FieldPath::as_str));
        Ok(match event.first_change(ignored)? {
            Some(path) => Verdict::keep(format!("{path} changed")),
            None if self.ignore.is_empty() => Verdict::drop("only status changed"),
            None if event.changed("metadata.deletionTimestamp")? => Verdict::keep("metadata.deletionTimestamp changed"),
            None => Verdict::drop("only status or ignored fields changed"),
        })
    }
}

export!(StatusLoop: Predicate);
