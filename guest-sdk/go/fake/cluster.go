// Package fake runs a policy in `go test` as the host would, against objects that the test gives.
//
// Each question goes to `trimtab fake`, so the host's own code answers it. The program is the one that TRIMTAB_BIN
// names, or else trimtab on PATH, or else the one that the project's file .trimtab/host names.
//
// The fake applies nothing. `trimtab test` does, over many reconciles.
package fake

import (
	"cmp"
	"encoding/json"
	"slices"
	"testing"
	"time"

	trimtab "trimtab.dev/sdk"
	"trimtab.dev/sdk/internal/bridge"
	"trimtab.dev/sdk/internal/rawjson"
)

// A Cluster is all that a policy can see. Its fields set the scene, and may be changed between calls. Whatever would
// end a call in the host fails the test.
type Cluster struct {
	// Now is 2026-01-01T00:00:00Z at first.
	Now time.Time
	// Seed decides the bytes of Context.Random.
	Seed uint64
	// For is the manifest's `for` kind. By default it is that of the reconciled object.
	For trimtab.AnyKind
	// Readable has the kinds that may be read. If it is nil, all may.
	Readable []trimtab.AnyKind
	Refusals []trimtab.Refusal
	Released bool
	// Calls has the progress of calls and commands, and Polls what came of polls, by id.
	Calls map[string]trimtab.Progress
	Polls map[string]trimtab.Polled
	// Changes needs only Before and After. If it is nil, the batch is not complete.
	Changes []trimtab.Event

	t       testing.TB
	objects []*trimtab.Object
}

// New returns a cluster that holds these objects. One with no UID gets one that follows from its kind and key. A kind
// whose objects have no namespace is cluster-scoped.
func New(t testing.TB, objects ...any) *Cluster {
	t.Helper()
	c := &Cluster{
		Now:   time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC),
		Calls: map[string]trimtab.Progress{},
		Polls: map[string]trimtab.Polled{},
		t:     t,
	}
	c.Add(objects...)
	return c
}

// Add adds objects, each in place of any of its kind and key.
func (c *Cluster) Add(objects ...any) {
	c.t.Helper()
	for _, value := range objects {
		object := c.object(value)
		c.objects = append(without(c.objects, object), object)
	}
}

func without(objects []*trimtab.Object, object *trimtab.Object) []*trimtab.Object {
	isSame := func(other *trimtab.Object) bool { return other.Target() == object.Target() }
	return slices.DeleteFunc(slices.Clone(objects), isSame)
}

// AddOwned adds an object with owner as its controller, in owner's namespace if it has none, and returns it so.
func (c *Cluster) AddOwned(owner, object any) *trimtab.Object {
	c.t.Helper()
	s := c.newScene()
	living := s.show(c.object(owner).With("metadata.deletionTimestamp", nil))
	owned := c.parse(s.must("owned", living, c.text(c.object(object)))[0])
	c.Add(owned)
	return owned
}

// Context returns a context for testing a part of a policy. It hands over whole objects.
func (c *Cluster) Context() *trimtab.Context {
	return bridge.NewContext(c.newScene().ask).(*trimtab.Context)
}

// Inspect reads a plan that was made with [Cluster.Context]. The error is as that of [Cluster.Reconcile].
func (c *Cluster) Inspect(plan *trimtab.Plan) (*Plan, error) {
	c.t.Helper()
	documents, err := bridge.Finish(plan)
	if err != nil {
		return &Plan{cluster: c}, err
	}
	return c.newScene().finish(documents)
}

// Setup reads settings, given as JSON, into the policy, and runs its Setup. The other methods use a policy's settings
// as they find them.
func (c *Cluster) Setup(policy trimtab.Policy, config string) error {
	c.t.Helper()
	if !json.Valid([]byte(config)) {
		c.t.Fatalf("the settings are not JSON: %s", config)
	}
	s := c.newScene()
	_, _, err := bridge.Configure(policy, s.context(config), s.ask)
	return err
}

// Reconcile reconciles this state of an object, cut down to the policy's needs as every other. The plan is never nil.
// The error is that of its outcome, and is terminal if the plan gives up.
func (c *Cluster) Reconcile(policy trimtab.Policy, object any) (*Plan, error) {
	c.t.Helper()
	s, reconciled := c.newScene(), c.object(object)
	s.primary = cmp.Or[trimtab.AnyKind](c.For, reconciled.GVK())
	if s.objects = without(s.objects, reconciled); !c.Released {
		s.objects = append(s.objects, reconciled)
	}
	dispatch := s.configure(policy, trimtab.RoleReconciler, reconciled)
	return s.reconcile(dispatch, reconciled.Key(), s.show(reconciled))
}

// ReconcileKey reconciles a key, such as "shop/web", with no object behind it.
func (c *Cluster) ReconcileKey(policy trimtab.Policy, key string) (*Plan, error) {
	c.t.Helper()
	s := c.newScene()
	return s.reconcile(s.configure(policy, trimtab.RoleReconciler), trimtab.ParseKey(key), "null")
}

// Filter asks a predicate about a change. For a creation before is nil, and for a deletion after is.
func (c *Cluster) Filter(policy trimtab.Policy, before, after any) (trimtab.Verdict, error) {
	c.t.Helper()
	documents, err := c.route(policy, trimtab.RolePredicate, "filter", before, after)
	if err != nil {
		return trimtab.Verdict{}, err
	}
	if reason := rawjson.At(documents[0], "keep"); reason != "" {
		return trimtab.Keep(rawjson.Unquote(reason)), nil
	}
	return trimtab.Drop(rawjson.Text(documents[0], "drop")), nil
}

// Map asks a mapper about a change, and returns keys such as "shop/web".
func (c *Cluster) Map(policy trimtab.Policy, before, after any) ([]string, error) {
	c.t.Helper()
	documents, err := c.route(policy, trimtab.RoleMapper, "keys", before, after)
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, document := range documents {
		keys = append(keys, readKey(document).String())
	}
	return keys, nil
}

func (c *Cluster) route(policy trimtab.Policy, role trimtab.Role, name string, before, after any) ([]string, error) {
	c.t.Helper()
	s, was, now := c.newScene(), c.optional(before), c.optional(after)
	object := cmp.Or(now, was)
	if object == nil {
		c.t.Fatal("an event needs an object before or after it")
	}
	dispatch := s.configure(policy, role, object)
	return dispatch(name, c.text(target(object.Target())), s.show(was), s.show(now))
}

// Admission returns a request to the API server, whose other fields the test may set. For a creation old is nil, and
// for a deletion object is.
func (c *Cluster) Admission(old, object any) trimtab.Admission {
	c.t.Helper()
	req := trimtab.Admission{Operation: trimtab.OperationUpdate, OldObject: c.optional(old), Object: c.optional(object)}
	switch {
	case req.OldObject == nil && req.Object == nil:
		c.t.Fatal("a request needs an object or an old object")
	case req.OldObject == nil:
		req.Operation = trimtab.OperationCreate
	case req.Object == nil:
		req.Operation = trimtab.OperationDelete
	}
	req.Target = cmp.Or(req.Object, req.OldObject).Target()
	return req
}

// Validate asks a validator about a request.
func (c *Cluster) Validate(policy trimtab.Policy, req trimtab.Admission) (trimtab.Ruling, error) {
	c.t.Helper()
	var ruling trimtab.Ruling
	documents, err := c.review(policy, trimtab.RoleValidator, "validate", req)
	if err != nil {
		return ruling, err
	}
	if denial := rawjson.At(documents[0], "denial"); denial != "" {
		ruling = trimtab.Deny(rawjson.Text(denial, "message"))
		for _, cause := range rawjson.Split(rawjson.At(denial, "causes")) {
			ruling.Invalid(rawjson.Text(cause, "field"), rawjson.Text(cause, "message"))
		}
	}
	ruling.Warnings = rawjson.Texts(rawjson.At(documents[0], "warnings"))
	return ruling, nil
}

// Mutate asks a mutator about a request, and returns the object as it would be stored.
func (c *Cluster) Mutate(policy trimtab.Policy, req trimtab.Admission) (_ *trimtab.Object, warnings []string, _ error) {
	c.t.Helper()
	documents, err := c.review(policy, trimtab.RoleMutator, "mutate", req)
	if err != nil {
		return nil, nil, err
	}
	return c.parse(documents[1]), rawjson.Texts(rawjson.At(documents[0], "warnings")), nil
}

func (c *Cluster) review(policy trimtab.Policy, role trimtab.Role, name string, req trimtab.Admission) ([]string, error) {
	c.t.Helper()
	admission := target(req.Target)
	admission["subresource"], admission["operation"] = req.Subresource, req.Operation
	admission["user"], admission["dryRun"] = req.User, req.DryRun
	return c.newScene().configure(policy, role)(name, c.text(admission), c.text(req.Object), c.text(req.OldObject))
}

// Convert asks a converter for an object in another version.
func (c *Cluster) Convert(policy trimtab.Policy, object any, apiVersion string) (*trimtab.Object, error) {
	c.t.Helper()
	s := c.newScene()
	s.readable = []trimtab.AnyKind{}
	dispatch := s.configure(policy, trimtab.RoleConverter)
	documents, err := dispatch("convert", rawjson.Quote(apiVersion), c.text(c.object(object)))
	if err != nil {
		return nil, err
	}
	return c.parse(documents[0]).With("apiVersion", apiVersion), nil
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *Cluster) object(value any) *trimtab.Object {
	c.t.Helper()
	object, err := trimtab.ToObject(value)
	c.check(err)
	return object
}

func (c *Cluster) optional(value any) *trimtab.Object {
	c.t.Helper()
	if c.text(value) == "null" {
		return nil
	}
	return c.object(value)
}

func (c *Cluster) text(value any) string {
	c.t.Helper()
	text, err := json.Marshal(value)
	c.check(err)
	return string(text)
}

func (c *Cluster) parse(text string) *trimtab.Object {
	c.t.Helper()
	object := new(trimtab.Object)
	c.check(json.Unmarshal([]byte(text), object))
	return object
}
