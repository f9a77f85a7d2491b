package fake_test

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	trimtab "trimtab.dev/sdk"
	"trimtab.dev/sdk/fake"
)

type App struct {
	trimtab.ObjectMeta `json:"metadata"`
	Spec               struct {
		Size int `json:"size,omitempty"`
	} `json:"spec"`
}

var (
	apps = trimtab.NewKind[App]("example.com/v1", "App")
	pods = trimtab.Untyped("v1", "Pod")
	web  = trimtab.ParseKey("shop/web")
	app  = trimtab.NewObject(apps, web).With("spec.size", 2).With("spec.unknown", true)
	seen = trimtab.Counter{Name: "seen_total", Help: "Seen", Labels: []string{"part"}}
	size = trimtab.Gauge{Name: "size", Help: "Size"}
)

func same(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fails(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

// script is a reconciler that runs a function.
type script func(*trimtab.Context, *trimtab.Plan, *App) error

type scripted struct {
	Limit int `json:"limit"`
	run   script
}

func (*scripted) Setup(s *trimtab.Setup) error {
	s.NeedFields(pods, "spec.nodeName", "status.conditions")
	s.NeedChanges(pods)
	s.DeclareMetrics(seen, size)
	return nil
}

func (s *scripted) Reconcile(ctx *trimtab.Context, req trimtab.Request) (*trimtab.Plan, error) {
	app, err := apps.Get(ctx, req.Key)
	if err != nil {
		return nil, trimtab.IgnoreNotFound(err)
	}
	plan := trimtab.NewPlan(ctx)
	return plan, s.run(ctx, plan, app)
}

func run(c *fake.Cluster, object any, run script) (*fake.Plan, error) {
	return c.Reconcile(&scripted{run: run}, object)
}

func TestSettingsAreStrict(t *testing.T) {
	policy := &scripted{}
	fails(t, fake.New(t).Setup(policy, `{"limmit": 1}`), "limmit")
	fails(t, fake.New(t).Setup(policy, `{"limit": "many"}`), "limit")
	same(t, fake.New(t).Setup(policy, `{"limit": 3}`), nil)
	same(t, policy.Limit, 3)
}

func TestNeedsCutObjectsDown(t *testing.T) {
	cluster := fake.New(t, trimtab.NewObject(pods, web).With("spec", map[string]any{"nodeName": "one", "hostname": "h"}))
	must(run(cluster, app, func(ctx *trimtab.Context, _ *trimtab.Plan, _ *App) error {
		same(t, string(must(pods.Get(ctx, web)).Raw("spec")), `{"nodeName":"one"}`)
		return nil
	}))
}

func TestTheSceneReachesThePolicy(t *testing.T) {
	cluster, pod := fake.New(t), trimtab.NewObject(pods, web)
	cluster.Now = cluster.Now.Add(time.Hour)
	cluster.Refusals = []trimtab.Refusal{{Target: pod.Target(), Code: 403, Reason: "Forbidden", Message: "no"}}
	answer := &trimtab.HTTPResponse{StatusCode: 200, Header: map[string][]string{"etag": {"1"}}, Body: []byte{0xff}}
	cluster.Calls["a"] = trimtab.Progress{Response: answer}
	cluster.Calls["b"] = trimtab.Progress{Output: &trimtab.Output{ExitCode: 1, Stdout: []byte("o"), Stderr: []byte("e")}}
	cluster.Calls["c"] = trimtab.Progress{Pending: true}
	cluster.Polls["p"] = trimtab.Polled{Err: errors.New("down"), FailingFor: time.Minute}
	cluster.Changes = []trimtab.Event{{Before: pod}}
	plan := must(run(cluster, app, func(ctx *trimtab.Context, _ *trimtab.Plan, _ *App) error {
		same(t, ctx.Now(), cluster.Now)
		same(t, ctx.Refusals(), cluster.Refusals)
		same(t, ctx.CallIDs(), []string{"a", "b", "c"})
		for id, want := range cluster.Calls {
			same(t, ctx.Progress(id), want)
		}
		same(t, ctx.Progress("d").IsUnsent(), true)
		polled := ctx.Poll("p", trimtab.HTTPRequest{Peer: trimtab.ServicePeer(web, 80), Path: "/"}, time.Second)
		same(t, fmt.Sprintf("%v %v", polled.Err, polled.FailingFor), "down 1m0s")
		events, complete := ctx.Changes()
		same(t, []any{len(events), events[0].Target, events[0].After == nil, complete}, []any{1, pod.Target(), true, true})
		first, second := ctx.RandomText(16), ctx.RandomText(16)
		same(t, first == second, false)
		return nil
	}))
	same(t, plan.Polls()[0].String(), "GET / to service shop/web:80")
}

func TestAPlanCanBeInspected(t *testing.T) {
	request := trimtab.HTTPRequest{
		Peer: trimtab.PodPeer(web, 80), Method: "PUT", Path: "/a", Header: map[string][]string{"x": {"1", "2"}},
		Body: []byte{0xff}, Timeout: time.Second,
	}
	exec := trimtab.Exec{Pod: web, Container: "main", Command: []string{"a b"}, Timeout: time.Second}
	plan := must(run(fake.New(t), app, func(_ *trimtab.Context, plan *trimtab.Plan, app *App) error {
		plan.Evict(pods.Target(web)).Warning(app, "Why", "because").Call("a", request).Exec("b", exec)
		plan.Count(seen, 1, "lid").Count(seen, 2, "lid").Count(seen, 4, "other").Gauge(size, 0.5)
		plan.AddFinalizer(app, "example.com/a").Annotate(app, "a", "b").RequeueAfter(time.Hour).RequeueAfter(time.Minute)
		return nil
	}))
	same(t, plan.Deleted(pods), []string{"shop/web"})
	same(t, plan.Events(), []fake.Event{{Target: app.Target(), Warning: true, Reason: "Why", Message: "because"}})
	same(t, plan.Calls(), []fake.Call{{ID: "a", HTTPRequest: request}})
	same(t, plan.Execs()["b"], exec)
	same(t, plan.Counted(seen, "lid"), 3.0)
	same(t, fmt.Sprint(plan.Gauged(size)), "0.5 true")
	same(t, *plan.RequeueAfter, time.Minute)
	after := fake.Patched(plan, app)
	same(t, []any{after.Finalizers(), after.Annotations()["a"]}, []any{[]string{"example.com/a"}, "b"})
}

func TestAnActionThatCannotBeWrittenFailsTheWholePlan(t *testing.T) {
	for cause, spoil := range map[string]func(*trimtab.Plan){
		"is nil":           func(plan *trimtab.Plan) { plan.Delete((*App)(nil)) },
		"unsupported type": func(plan *trimtab.Plan) { plan.Patch(app, func() {}) },
		"not finite":       func(plan *trimtab.Plan) { plan.Gauge(size, math.NaN()) },
		"given 0 values":   func(plan *trimtab.Plan) { plan.Count(seen, 1) },
		"struct or a map":  func(plan *trimtab.Plan) { plan.SetStatus(app, 3) },
		"wanted child":     func(plan *trimtab.Plan) { _ = plan.Children(app, nil, nil) },
		"the object is":    func(plan *trimtab.Plan) { plan.Apply(app, trimtab.ControlledBy(nil)) },
	} {
		plan, err := run(fake.New(t), app, func(ctx *trimtab.Context, plan *trimtab.Plan, app *App) error {
			part := trimtab.NewPlan(ctx)
			spoil(part)
			plan.Then(part).SetConditionOrRefusal(app, trimtab.Condition{Type: "Ready", Status: trimtab.ConditionTrue})
			return nil
		})
		fails(t, err, cause)
		same(t, len(plan.Actions), 0)
	}
}

func TestAReleasedObjectIsStillThereToLoseItsFinalizer(t *testing.T) {
	cluster := fake.New(t)
	cluster.Released = true
	held := app.With("metadata.finalizers", []string{"example.com/a"})
	plan := must(run(cluster, held, func(ctx *trimtab.Context, plan *trimtab.Plan, app *App) error {
		guarded, err := trimtab.Finalizer("example.com/a").Guard(ctx, app, nil, nil)
		plan.Then(guarded)
		return err
	}))
	same(t, plan.Types(), []string{"removeFinalizer"})
}

func TestAKeyWithNoObjectNeedsNoPlan(t *testing.T) {
	same(t, len(must(fake.New(t).ReconcileKey(&scripted{}, "shop/gone")).Actions), 0)
}

func TestATypedValueLeadsBackToWhatWasRead(t *testing.T) {
	ctx := fake.New(t, app).Context()
	for found := range apps.Search(ctx).All() {
		same(t, string(must(ctx.Original(found)).Raw("spec.unknown")), "true")
	}
	read := must(apps.Get(ctx, web))
	read.Spec.Size = 3
	for _, value := range []any{read, *read} {
		same(t, string(must(ctx.Original(value)).Raw("spec")), string(must(ctx.Original(read)).Raw("spec")))
		same(t, string(must(ctx.Original(value)).Raw("spec.size")), "2")
	}
	read.Namespace = "blog"
	same(t, must(ctx.Original(read)).Key().String(), "blog/web")
}

func TestASearchPagesThroughEverything(t *testing.T) {
	cluster := fake.New(t)
	for i := range 60 {
		cluster.Add(trimtab.NewObject(pods, web.Sibling(fmt.Sprintf("p-%02d", i))))
	}
	search := pods.Search(cluster.Context()).Numbered("p-")
	var names []string
	for key, err := range search.Where(trimtab.Any(trimtab.Ordinal(0, 54), trimtab.Exists("spec"))).Skip(2).Keys() {
		names = append(names, must(key, err).Name)
	}
	same(t, []any{len(names), names[0], names[52], must(search.Count())}, []any{53, "p-02", "p-54", 60})

	var last error
	for _, last = range search.Where(trimtab.Exists("a..b")).All() {
	}
	fails(t, last, "a..b")
}

func TestACallIsMadeOnce(t *testing.T) {
	cluster := fake.New(t)
	var report trimtab.CallReport
	register := func(ctx *trimtab.Context, plan *trimtab.Plan, app *App) error {
		calls := trimtab.Calls{Member: "calls"}
		calls.Once("register", trimtab.HTTPRequest{Peer: trimtab.OriginPeer("https://example.org"), Path: "/"})
		next, latest, err := calls.Plan(ctx, app)
		report = latest
		plan.Then(next)
		return err
	}
	first := must(run(cluster, app, register))
	cluster.Calls[first.Calls()[0].ID] = trimtab.Progress{Response: &trimtab.HTTPResponse{StatusCode: 204}}
	second := must(run(cluster, fake.Patched(first, app), register))
	same(t, []any{len(second.Calls()), report.AllDone()}, []any{0, true})
}

// roles plays all roles but the reconciler's.
type roles struct{}

func (*roles) Setup(s *trimtab.Setup) error {
	s.NeedFields(apps, "spec.size")
	return nil
}

func (*roles) Filter(_ *trimtab.Context, event trimtab.Event) (trimtab.Verdict, error) {
	return trimtab.Verdict{Keep: event.Changed("spec"), Reason: "spec"}, nil
}

func (*roles) Map(_ *trimtab.Context, event trimtab.Event) ([]trimtab.Key, error) {
	return []trimtab.Key{event.Sibling("a/b")}, nil
}

func (*roles) Validate(_ *trimtab.Context, req trimtab.Admission) (ruling trimtab.Ruling, _ error) {
	if req.Operation == trimtab.OperationDelete {
		return trimtab.Deny(req.User.Username), nil
	}
	ruling.Warn(string(req.Operation))
	return ruling, nil
}

func (*roles) Mutate(ctx *trimtab.Context, req trimtab.Admission) (trimtab.Mutation, error) {
	app := must(apps.Decode(ctx, req.Object))
	app.Spec.Size++
	return trimtab.Mutation{Object: app, Warnings: []string{"grown"}}, nil
}

func (*roles) Convert(_ *trimtab.Context, object *trimtab.Object, _ string) (any, error) {
	return object.Moved("spec.size", "spec.replicas"), nil
}

func TestEveryOtherRole(t *testing.T) {
	cluster, policy := fake.New(t), &roles{}
	same(t, must(cluster.Filter(policy, app, app.With("spec.unknown", false))), trimtab.Drop("spec"))
	same(t, must(cluster.Filter(policy, nil, app)), trimtab.Keep("spec"))
	same(t, must(cluster.Map(policy, app, nil)), []string{"shop/a/b"})

	same(t, must(cluster.Validate(policy, cluster.Admission(app, app))), trimtab.Ruling{Warnings: []string{"UPDATE"}})
	deletion := cluster.Admission(app, nil)
	same(t, must(cluster.Validate(policy, deletion)).IsAllowed(), false)
	deletion.User.Username = "ada"
	same(t, must(cluster.Validate(policy, deletion)).Message, "ada")

	mutated, warnings, err := cluster.Mutate(policy, cluster.Admission(nil, app))
	same(t, []any{string(must(mutated, err).Raw("spec")), warnings}, []any{`{"size":3,"unknown":true}`, []string{"grown"}})

	converted := must(cluster.Convert(policy, app, "example.com/v2"))
	same(t, []any{converted.GVK().APIVersion, string(converted.Raw("spec.replicas"))}, []any{"example.com/v2", "2"})
}

// doomed turns the end of a test into a panic.
type doomed struct{ testing.TB }

func (doomed) Fatal(arguments ...any)                 { panic(errors.New(fmt.Sprint(arguments...))) }
func (doomed) Fatalf(format string, arguments ...any) { panic(fmt.Errorf(format, arguments...)) }

func ending(t *testing.T, test func(*fake.Cluster)) (err error) {
	defer func() { err, _ = recover().(error) }()
	test(fake.New(doomed{t}))
	return nil
}

func TestWhatTheHostWouldRefuseEndsTheTest(t *testing.T) {
	fails(t, ending(t, func(c *fake.Cluster) { _, _ = c.Reconcile(&roles{}, app) }), "has no method Reconcile(")
	fails(t, ending(t, func(c *fake.Cluster) {
		c.Readable = []trimtab.AnyKind{apps}
		_, _ = pods.Get(c.Context(), web)
	}), "would end this call")
	fails(t, ending(t, func(c *fake.Cluster) {
		_, _ = c.Inspect(trimtab.NewPlan(c.Context()).Gauge(size, 1))
	}), "size")
}
