package main

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	trimtab "trimtab.dev/sdk"
)

const cleanup trimtab.Finalizer = "example.com/cleanup"

var api = trimtab.ServicePeer(trimtab.ParseKey("shop/api"), 80)

type members = map[string]any

type Outcome struct {
	AfterMs *int64  `json:"afterMs"`
	Retry   *string `json:"retry"`
	GiveUp  *string `json:"giveUp"`
}

func (p *Policy) note(key string) *trimtab.Object {
	return trimtab.NewObject(configMaps, trimtab.ParseKey(key)).With("data.greeting", p.Greeting)
}

func (p *Policy) Reconcile(ctx *trimtab.Context, req trimtab.Request) (*trimtab.Plan, error) {
	plan := trimtab.NewPlan(ctx)
	if req.Object == nil {
		return plan.Forget("gone " + req.String()), nil
	}
	widget, err := widgets.Get(ctx, req.Key)
	if err != nil {
		return nil, err
	}
	spec, owned := widget.Spec, trimtab.ControlledBy(widget)
	var notes []any
	for _, name := range spec.Names {
		notes = append(notes, p.note(name))
	}
	report := func(seen any, err error) (*trimtab.Plan, error) {
		return plan.Patch(widget, members{"status": members{"seen": seen}}, trimtab.OnStatus), err
	}

	switch spec.Do {
	case "actions":
		return p.actions(ctx, widget)
	case "read":
		return report(p.read(ctx, widget))
	case "search":
		return report(search(ctx, widget))
	case "walk":
		return report(walk(ctx, widget))
	case "attempt":
		_, err = report(attempt(ctx), nil)
		plan.ForgetAll()
	case "find":
		found, err := pods.List(ctx, trimtab.MatchingSelector(spec.Labels))
		return report(names(found), err)
	case "secret":
		_, err := secrets.Get(ctx, trimtab.ParseKey("shop/hidden"))
		return report(err == nil, trimtab.IgnoreNotFound(err))
	case "children":
		err = plan.Children(widget, []trimtab.AnyKind{configMaps}, notes...)
	case "owned":
		plan.Apply(p.note("note"), owned)
		plan.Create(trimtab.NewObject(configMaps, trimtab.Key{}).With("metadata.generateName", "note-"), owned)
	case "copy":
		plan.Apply(trimtab.NewObject(widgets, trimtab.ParseKey("shop/copy")).With("spec.payload", spec.Payload))
		plan.SetStatus(widget, members{"payload": spec.Payload})
	case "status":
		if spec.Guarded {
			return plan.SetStatus(widget, spec.Status, trimtab.IfUnchanged), nil
		}
		plan.SetStatus(widget, spec.Status)
	case "condition":
		condition := trimtab.Condition{Type: "Ready", Status: trimtab.ConditionFalse, Reason: spec.Reason, Message: spec.Message}
		plan.SetCondition(widget, ctx.ValidCondition(condition))
	case "refusal":
		for _, note := range notes {
			plan.Apply(note, owned)
		}
		ready := trimtab.Condition{Type: "Ready", Status: trimtab.ConditionTrue, Reason: "Applied"}
		plan.KeepGoing().SetConditionOrRefusal(widget, ready)
	case "finalizer":
		return cleanup.Guard(ctx, widget,
			func() (*trimtab.Plan, error) {
				return plan.Event(widget, "Live", "").KeepGoing().RequeueAfter(time.Hour), nil
			},
			func() (*trimtab.Plan, bool, error) {
				return plan.Event(widget, "Cleaning", "").KeepGoing(), !spec.Busy, nil
			})
	case "calls":
		return calls(ctx, widget)
	case "poll":
		polled, err := poll(ctx, spec.Fail)
		if polled == nil {
			return report("nothing yet", err)
		}
		_, err = report(describePoll(polled), nil)
		if polled.Response != nil {
			plan.Call("echo", trimtab.HTTPRequest{Peer: api, Method: "POST", Path: "/echo", Body: polled.Response.Body})
		}
		return plan, err
	case "outcomes":
		plan.Forget("first")
		for _, outcome := range spec.Outcomes {
			plan.Then(outcome.plan(ctx))
		}
	case "random":
		children, err := configMaps.Children(ctx, widget)
		if len(children) == 0 {
			plan.Create(p.note(fmt.Sprintf("r%012x", rand.Uint64()>>16)), owned)
		}
		return plan, err
	case "log":
		slog.Warn(p.Greeting + " from " + req.String())
	}
	return plan, err
}

func (p *Policy) actions(ctx *trimtab.Context, widget *Widget) (*trimtab.Plan, error) {
	pod, err := pods.Get(ctx, trimtab.ParseKey("shop/a"))
	if err != nil {
		return nil, err
	}
	old, err := configMaps.Get(ctx, trimtab.ParseKey("shop/old"))
	if err != nil {
		return nil, err
	}
	upload := trimtab.HTTPRequest{
		Peer:    trimtab.PodPeer(trimtab.KeyOf(pod), 8443),
		TLS:     &trimtab.TLS{CA: "CA", Certificate: "CERT", PrivateKey: "KEY", ServerName: "a.shop"},
		Method:  "PUT",
		Path:    "/blob",
		Header:  map[string][]string{"x-one": {"1"}},
		Body:    []byte{0xff, 0},
		Timeout: 1500 * time.Millisecond,
	}
	looking := trimtab.Condition{Type: "Ready", Status: trimtab.ConditionUnknown, Reason: "Looking", Message: p.Greeting}
	return trimtab.NewPlan(ctx).
		RequireUnchanged(widget).
		Apply(p.note("shop/forced")).
		Apply(p.note("shop/shared"), trimtab.FieldManager("side"), trimtab.WithoutForce).
		Apply(trimtab.NewObject(widgets, trimtab.KeyOf(widget)).With("status.phase", "Up"), trimtab.OnStatus).
		Create(p.note("shop/created")).
		Patch(old, members{"data": members{"a": "1"}}).
		Patch(old, []byte(`[{"op": "remove", "path": "/data/b"}]`), trimtab.JSONPatch, trimtab.IfUnchanged).
		Patch(pod, members{"status": members{"message": "hi"}}, trimtab.StrategicMergePatch, trimtab.OnStatus).
		Patch(widget, members{"spec": members{"replicas": 2}}, trimtab.OnScale).
		Annotate(old, "example.com/by", p.Greeting).
		Delete(old).
		Delete(pod, trimtab.Foreground, trimtab.GracePeriod(0), trimtab.IfUnchanged).
		Evict(pod).
		SetCondition(widget, looking).
		AddFinalizer(widget, "example.com/a").
		RemoveFinalizer(widget, "example.com/b").
		Event(widget, "Greeted", p.Greeting).
		Warning(pod, "Evicted", "it had to go").
		Call("upload", upload).
		Call("greet", trimtab.HTTPRequest{Peer: api, Method: "POST", Path: "/greet", Body: []byte(p.Greeting)}).
		Exec("dump", trimtab.Exec{Pod: trimtab.KeyOf(pod), Container: "main", Command: []string{"dump", "--to", "a b"}}).
		Forget("stale").
		Count(seen, 1).
		Gauge(size, 0.5, "lid").
		KeepGoing(), nil
}

func calls(ctx *trimtab.Context, widget *Widget) (*trimtab.Plan, error) {
	all, err := pods.List(ctx, trimtab.InNamespace(widget.Namespace))
	if err != nil {
		return nil, err
	}
	calls := trimtab.Calls{Member: "calls", Accept: []int{404}, RetryOn: []int{401}}
	calls.Once("register", trimtab.HTTPRequest{Peer: trimtab.OriginPeer("https://api.example.org"), Method: "POST", Path: "/register"})
	for _, pod := range all {
		calls.OncePerPod(pod, trimtab.HTTPRequest{Peer: trimtab.PodPeer(trimtab.KeyOf(pod), 8080), Method: "POST", Path: "/flush"})
	}
	plan, report, err := calls.Plan(ctx, widget)
	if err != nil {
		return nil, err
	}
	complete := trimtab.Condition{Type: "Complete", Status: trimtab.StatusOf(report.AllDone()), Reason: "Counted"}
	complete.Message = fmt.Sprintf("%d done", report.Count(trimtab.CallDone))
	if report.IsInDoubt("register") {
		complete.Message += ", in doubt"
	}
	return plan.SetCondition(widget, complete), nil
}

func poll(ctx *trimtab.Context, fail string) (*trimtab.Polled, error) {
	// Asking twice makes one poll.
	health := trimtab.HTTPRequest{Peer: api, Path: "/health"}
	ctx.Poll("health", health, 2*time.Second)
	polled := ctx.Poll("health", health, 2*time.Second)
	switch fail {
	case "passing":
		return nil, errors.New("it broke ☹")
	case "permanent":
		return nil, trimtab.TerminalError(errors.New("it is hopeless"))
	}
	return polled, nil
}

func (o Outcome) plan(ctx *trimtab.Context) *trimtab.Plan {
	plan := trimtab.NewPlan(ctx)
	switch {
	case o.AfterMs != nil:
		return plan.RequeueAfter(time.Duration(*o.AfterMs) * time.Millisecond)
	case o.Retry != nil:
		return plan.Retry(errors.New(*o.Retry))
	case o.GiveUp != nil:
		return plan.GiveUp(errors.New(*o.GiveUp))
	}
	return plan.Forget("next").KeepGoing()
}
