//! Gives each WebApp a Deployment, a Service if it has a port, and a password that is generated once.

#[cfg(test)]
mod tests;

use trimtab_sdk::prelude::*;

const WEB_APP: Kind = Kind::new("example.com/v1", "WebApp");
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WebApps {}

#[derive(Deserialize)]
struct Spec {
    image: String,
    /// Without it the Deployment is free to be scaled by something else.
    replicas: Option<u32>,
    port: Option<u16>,
}

impl Policy for WebApps {
    fn needs(&self, _: &Setup) -> Needs {
        // Children are needed whole, so that a change to any field that was applied is seen and repaired.
        Needs::new()
            .whole(WEB_APP)
            .whole(DEPLOYMENT)
            .whole(SERVICE)
            .fields(POD, ["status.containerStatuses[].restartCount"])
            .owner_chains()
            .nothing_else()
    }
}

impl Reconciler for WebApps {
    fn reconcile(&self, cx: &Context, app: &Object) -> Result<Plan> {
        if cx.is_leaving(app) {
            return Ok(Plan::new());
        }
        let spec: Spec = app.field("spec").map_err(Error::permanent)?;

        // No child waits for another.
        let mut plan = Plan::new().keep_going();
        let password = Object::new(SECRET, format!("{}-password", app.name())).owned_by(app);
        let wanted = [Some(deployment(app, &spec, password.name())), spec.port.map(|port| service(app, port))];
        if cx.get(SECRET, password.key())?.is_none() {
            plan = plan.create(password.with_label(MANAGED_BY, "webapp").with_secret("password", cx.random_text(24)));
        }
        let plan = match plan.children(cx, app, [DEPLOYMENT, SERVICE], wanted.into_iter().flatten()) {
            Ok(plan) => plan,
            Err(taken) => {
                let condition = Condition::no("Ready", "NameTaken").with_message(taken.to_string());
                return Ok(Plan::from(taken).set_condition(app, condition));
            }
        };

        let status = json!({"restarts": restarts(cx, app)?});
        Ok(plan.set_status(app, status).set_condition_or_refusal(cx, app, readiness(cx, app)?))
    }
}

fn labels(app: &Object) -> Value {
    json!({MANAGED_BY: "webapp", "app.kubernetes.io/instance": app.name()})
}

fn deployment(app: &Object, spec: &Spec, secret: &str) -> Object {
    let container = json!({
        "name": "app",
        "image": spec.image,
        "env": [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": secret, "key": "password"}}}],
    });
    Object::new(DEPLOYMENT, app.name())
        .with("metadata.labels", labels(app))
        .with("spec.replicas", spec.replicas)
        .with("spec.selector.matchLabels", labels(app))
        .with("spec.template.metadata.labels", labels(app))
        .with("spec.template.spec.containers", [container])
}

fn service(app: &Object, port: u16) -> Object {
    Object::new(SERVICE, app.name())
        .with("metadata.labels", labels(app))
        .with("spec.selector", labels(app))
        .with("spec.ports", json!([{"name": "http", "port": port}]))
}

fn restarts(cx: &Context, app: &Object) -> Result<u64> {
    let pods = cx.descendants(app, POD, Follow::Controller)?;
    let containers = pods.iter().filter_map(|pod| pod["status"]["containerStatuses"].as_array()).flatten();
    Ok(containers.filter_map(|container| container["restartCount"].as_u64()).sum())
}

fn readiness(cx: &Context, app: &Object) -> Result<Condition> {
    Ok(match cx.get(DEPLOYMENT, app.key())? {
        Some(deployment) if deployment.is("Available") => {
            Condition::yes("Ready", "Available").with_message("The Deployment is available")
        }
        _ => Condition::no("Ready", "Unavailable").with_message("The Deployment is not available"),
    })
}

export!(WebApps: Reconciler);
