// This policy gives each WebApp a Deployment, a Service if it has a port, and a password that is generated once.
package main

import trimtab "trimtab.dev/sdk"

var (
	webApps     = trimtab.NewKind[WebApp]("example.com/v1", "WebApp")
	pods        = trimtab.NewKind[Pod]("v1", "Pod")
	deployments = trimtab.Untyped("apps/v1", "Deployment")
	services    = trimtab.Untyped("v1", "Service")
	secrets     = trimtab.Untyped("v1", "Secret")
)

const managedBy = "app.kubernetes.io/managed-by"

type WebApp struct {
	trimtab.ObjectMeta `json:"metadata"`
	Spec               WebAppSpec `json:"spec"`
}

type WebAppSpec struct {
	Image string `json:"image"`
	// Without it the Deployment is free to be scaled by something else.
	Replicas *uint32 `json:"replicas"`
	Port     uint16  `json:"port,omitempty"`
}

type Pod struct {
	Status struct {
		ContainerStatuses []struct {
			RestartCount int64 `json:"restartCount"`
		} `json:"containerStatuses"`
	} `json:"status"`
}

type members = map[string]any

type Policy struct{}

func init() { trimtab.Register(&Policy{}) }

func main() {}

func (*Policy) Setup(s *trimtab.Setup) error {
	// Children are needed whole, so that a change to any field that was applied is seen and repaired.
	s.NeedWhole(webApps, deployments, services)
	s.NeedFields(pods, "status.containerStatuses[].restartCount")
	s.NeedOwnerChains()
	s.NeedNothingElse()
	return nil
}

func (*Policy) Reconcile(ctx *trimtab.Context, req trimtab.Request) (*trimtab.Plan, error) {
	if req.Object == nil || ctx.IsLeaving() {
		return nil, nil
	}
	app, err := webApps.Decode(ctx, req.Object)
	if err != nil {
		return nil, trimtab.TerminalError(err)
	}

	// No child waits for another.
	plan := trimtab.NewPlan(ctx).KeepGoing()
	password := req.Sibling(app.Name + "-password")
	if _, err := secrets.Get(ctx, password); trimtab.IsNotFound(err) {
		secret := trimtab.NewObject(secrets, password).WithLabel(managedBy, "webapp")
		plan.Create(secret.WithSecret("password", []byte(ctx.RandomText(24))), trimtab.ControlledBy(app))
	} else if err != nil {
		return nil, err
	}

	wanted := []any{deployment(app, password.Name)}
	if app.Spec.Port != 0 {
		wanted = append(wanted, service(app))
	}
	if taken := plan.Children(app, []trimtab.AnyKind{deployments, services}, wanted...); taken != nil {
		return trimtab.NewPlan(ctx).SetCondition(app, ready(false, "NameTaken", taken.Error())).Retry(taken), nil
	}

	count, err := restarts(ctx, app)
	if err != nil {
		return nil, err
	}
	condition, err := readiness(ctx, app)
	if err != nil {
		return nil, err
	}
	return plan.SetStatus(app, members{"restarts": count}).SetConditionOrRefusal(app, condition), nil
}

func labels(app *WebApp) map[string]string {
	return map[string]string{managedBy: "webapp", "app.kubernetes.io/instance": app.Name}
}

func deployment(app *WebApp, secret string) *trimtab.Object {
	password := members{"name": "PASSWORD", "valueFrom": members{"secretKeyRef": members{"name": secret, "key": "password"}}}
	container := members{"name": "app", "image": app.Spec.Image, "env": []members{password}}
	return trimtab.NewObject(deployments, trimtab.KeyOf(app)).
		With("metadata.labels", labels(app)).
		With("spec.replicas", app.Spec.Replicas).
		With("spec.selector.matchLabels", labels(app)).
		With("spec.template.metadata.labels", labels(app)).
		With("spec.template.spec.containers", []members{container})
}

func service(app *WebApp) *trimtab.Object {
	return trimtab.NewObject(services, trimtab.KeyOf(app)).
		With("metadata.labels", labels(app)).
		With("spec.selector", labels(app)).
		With("spec.ports", []members{{"name": "http", "port": app.Spec.Port}})
}

func restarts(ctx *trimtab.Context, app *WebApp) (int64, error) {
	below, err := pods.Descendants(ctx, app, trimtab.FollowController)
	var count int64
	for _, pod := range below {
		for _, container := range pod.Status.ContainerStatuses {
			count += container.RestartCount
		}
	}
	return count, err
}

func readiness(ctx *trimtab.Context, app *WebApp) (trimtab.Condition, error) {
	deployment, err := deployments.Get(ctx, trimtab.KeyOf(app))
	if err == nil && deployment.Conditions().IsTrue("Available") {
		return ready(true, "Available", "The Deployment is available"), nil
	}
	return ready(false, "Unavailable", "The Deployment is not available"), trimtab.IgnoreNotFound(err)
}

func ready(isReady bool, reason, message string) trimtab.Condition {
	return trimtab.Condition{Type: "Ready", Status: trimtab.StatusOf(isReady), Reason: reason, Message: message}
}
