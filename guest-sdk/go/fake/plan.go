package fake

import (
	"encoding/base64"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	trimtab "trimtab.dev/sdk"
	"trimtab.dev/sdk/internal/rawjson"
)

// A Plan is a plan as the host reads it. Whatever looks for one action fails the test, and shows the plan, if there
// is none.
type Plan struct {
	Actions   []Action
	KeepGoing bool
	// RequeueAfter is nil unless the plan ends with a timer.
	RequeueAfter *time.Duration

	cluster *Cluster
}

// An Action is one step of a plan.
type Action struct {
	// Type is its name in test cases, such as "apply" or "setCondition".
	Type string
	// Target is what it writes or is about. It is zero for calls and metrics.
	Target trimtab.Target
	// JSON is its value in test cases.
	JSON string
}

func (s *scene) finish(documents []string) (*Plan, error) {
	s.cluster.t.Helper()
	documents = s.must("finish", documents...)
	plan := &Plan{cluster: s.cluster, KeepGoing: rawjson.At(documents[0], "keepGoing") == "true"}
	for _, text := range documents[1:] {
		for member := rawjson.Members(text); member.Next(); {
			action := Action{Type: member.Name, JSON: member.Value}
			if object := rawjson.At(action.JSON, "object"); object != "" {
				action.Target = s.cluster.parse(object).Target()
			} else if target := rawjson.At(action.JSON, "target"); target != "" {
				kind := trimtab.GVK{APIVersion: rawjson.Text(target, "apiVersion"), Kind: rawjson.Text(target, "kind")}
				action.Target = kind.Target(readKey(rawjson.At(target, "key")))
			}
			plan.Actions = append(plan.Actions, action)
		}
	}
	outcome := rawjson.Members(rawjson.At(documents[0], "outcome"))
	outcome.Next()
	switch outcome.Name {
	case "requeueAfterMs":
		delay := time.Duration(rawjson.Int(outcome.Value)) * time.Millisecond
		plan.RequeueAfter = &delay
	case "retry":
		return plan, errors.New(rawjson.Unquote(outcome.Value))
	case "giveUp":
		return plan, trimtab.TerminalError(errors.New(rawjson.Unquote(outcome.Value)))
	}
	return plan, nil
}

// String has one line for each action.
func (p *Plan) String() string {
	lines := []string{"a plan of " + strconv.Itoa(len(p.Actions)) + " actions"}
	for _, action := range p.Actions {
		lines = append(lines, action.Type+" "+action.JSON)
	}
	return strings.Join(lines, "\n  ")
}

// Types returns the type of each action, in order.
func (p *Plan) Types() []string {
	return collect(p.Actions, func(action Action) string { return action.Type })
}

// Of returns the actions of these types, in order.
func (p *Plan) Of(types ...string) []Action {
	return slices.DeleteFunc(slices.Clone(p.Actions), func(action Action) bool { return !slices.Contains(types, action.Type) })
}

func collect[T any](actions []Action, read func(Action) T) []T {
	var values []T
	for _, action := range actions {
		values = append(values, read(action))
	}
	return values
}

func ofKind(actions []Action, kind trimtab.AnyKind) []Action {
	gvk := trimtab.NewObject(kind, trimtab.Key{}).GVK()
	return slices.DeleteFunc(actions, func(action Action) bool { return action.Target.GVK != gvk })
}

func decode[T any](p *Plan, text string) *T {
	p.cluster.t.Helper()
	value := new(T)
	p.cluster.check(p.cluster.parse(text).Into(value))
	return value
}

// Applied returns the object that is applied at a key such as "shop/web".
func Applied[T any](p *Plan, kind trimtab.Kind[T], key string) *T {
	p.cluster.t.Helper()
	target := kind.Target(trimtab.ParseKey(key))
	for _, action := range slices.Backward(p.Of("apply")) {
		if action.Target == target {
			return decode[T](p, rawjson.At(action.JSON, "object"))
		}
	}
	p.cluster.t.Fatalf("%s is not applied by %s", target, p)
	return nil
}

// Created returns the objects of this kind that are created.
func Created[T any](p *Plan, kind trimtab.Kind[T]) []*T {
	p.cluster.t.Helper()
	return collect(ofKind(p.Of("create"), kind), func(a Action) *T { return decode[T](p, rawjson.At(a.JSON, "object")) })
}

// Patched returns an object after the plan's merge patches, conditions and finalizers, to look at or reconcile again.
func Patched[T any](p *Plan, object *T) *T {
	c := p.cluster
	c.t.Helper()
	before := c.object(object)
	text := c.text(before)
	replaceItem := func(path []string, isOld func(string) bool, items ...string) {
		kept := slices.DeleteFunc(rawjson.Split(rawjson.At(text, path...)), isOld)
		text = rawjson.Set(text, path, rawjson.List(append(kept, items...)...))
	}
	for _, action := range p.Actions {
		if action.Target != before.Target() {
			continue
		}
		name := rawjson.At(action.JSON, "name")
		isName := func(item string) bool { return rawjson.Equal(item, name) }
		switch action.Type {
		case "patch":
			if format := rawjson.Text(action.JSON, "format"); format != "" && format != "merge" {
				c.t.Fatalf("only a merge patch can be previewed, in %s", p)
			}
			text = merge(text, rawjson.At(action.JSON, "body"))
		case "setCondition":
			isOld := func(item string) bool { return rawjson.Text(item, "type") == rawjson.Text(action.JSON, "type") }
			replaceItem([]string{"status", "conditions"}, isOld, rawjson.Set(action.JSON, []string{"target"}, ""))
		case "addFinalizer":
			replaceItem([]string{"metadata", "finalizers"}, isName, name)
		case "removeFinalizer":
			replaceItem([]string{"metadata", "finalizers"}, isName)
		}
	}
	return decode[T](p, text)
}

// merge is RFC 7386.
func merge(text, patch string) string {
	if !rawjson.IsObject(patch) {
		return patch
	}
	if !rawjson.IsObject(text) {
		text = "{}"
	}
	for member := rawjson.Members(patch); member.Next(); {
		value := ""
		if member.Value != "null" {
			value = merge(rawjson.At(text, member.Name), member.Value)
		}
		text = rawjson.Set(text, []string{member.Name}, value)
	}
	return text
}

// Deleted returns the keys of this kind that are deleted or evicted, such as "shop/web".
func (p *Plan) Deleted(kind trimtab.AnyKind) []string {
	return collect(ofKind(p.Of("delete", "evict"), kind), func(action Action) string { return action.Target.Key.String() })
}

// Condition returns the last condition of this type that is set on the object.
func (p *Plan) Condition(object any, conditionType string) trimtab.Condition {
	p.cluster.t.Helper()
	target := p.cluster.object(object).Target()
	for _, action := range slices.Backward(p.Of("setCondition")) {
		if action.Target == target && rawjson.Text(action.JSON, "type") == conditionType {
			return *decode[trimtab.Condition](p, action.JSON)
		}
	}
	p.cluster.t.Fatalf("%s is not set on %s by %s", conditionType, target, p)
	return trimtab.Condition{}
}

// An Event is a Kubernetes Event in a plan.
type Event struct {
	Target          trimtab.Target
	Warning         bool
	Reason, Message string
}

// Events returns the Kubernetes Events.
func (p *Plan) Events() []Event {
	return collect(p.Of("notify"), func(a Action) Event {
		return Event{a.Target, rawjson.At(a.JSON, "warning") == "true", rawjson.Text(a.JSON, "reason"), rawjson.Text(a.JSON, "message")}
	})
}

// A Call is an HTTP request in a plan, under its id. It has no TLS.
type Call struct {
	ID string
	trimtab.HTTPRequest
}

// Calls returns the requests that are sent once.
func (p *Plan) Calls() []Call { return collect(p.Of("call"), p.readCall) }

// Polls returns the requests that are repeated.
func (p *Plan) Polls() []Call { return collect(p.Of("poll"), p.readCall) }

func (p *Plan) readCall(action Action) Call {
	text := rawjson.At(action.JSON, "request")
	request := trimtab.HTTPRequest{
		Peer:    trimtab.OriginPeer(rawjson.Text(text, "peer", "origin")),
		Method:  rawjson.Text(text, "method"),
		Path:    rawjson.Text(text, "path"),
		Header:  map[string][]string{},
		Body:    []byte(rawjson.Text(text, "body")),
		Timeout: time.Duration(rawjson.Int(text, "timeoutMs")) * time.Millisecond,
	}
	if pod := rawjson.At(text, "peer", "pod"); pod != "" {
		request.Peer = trimtab.PodPeer(readKey(rawjson.At(pod, "key")), int(rawjson.Int(pod, "port")))
	}
	if service := rawjson.At(text, "peer", "service"); service != "" {
		request.Peer = trimtab.ServicePeer(readKey(rawjson.At(service, "key")), int(rawjson.Int(service, "port")))
	}
	for _, header := range rawjson.Split(rawjson.At(text, "headers")) {
		pair := rawjson.Texts(header)
		request.Header[pair[0]] = append(request.Header[pair[0]], pair[1])
	}
	if encoded := rawjson.Text(text, "body", "base64"); encoded != "" {
		var err error
		request.Body, err = base64.StdEncoding.DecodeString(encoded)
		p.cluster.check(err)
	}
	return Call{rawjson.Text(action.JSON, "id"), request}
}

// Execs returns the commands that are run, by id.
func (p *Plan) Execs() map[string]trimtab.Exec {
	execs := map[string]trimtab.Exec{}
	for _, action := range p.Of("exec") {
		request := rawjson.At(action.JSON, "request")
		execs[rawjson.Text(action.JSON, "id")] = trimtab.Exec{
			Pod:       readKey(rawjson.At(request, "pod")),
			Container: rawjson.Text(request, "container"),
			Command:   rawjson.Texts(rawjson.At(request, "command")),
			Timeout:   time.Duration(rawjson.Int(request, "timeoutMs")) * time.Millisecond,
		}
	}
	return execs
}

// Counted returns how much is added to the counter with these values of its labels.
func (p *Plan) Counted(counter trimtab.Counter, labelValues ...string) float64 {
	sum := 0.0
	for _, by := range p.samples("count", "by", counter, labelValues) {
		sum += by
	}
	return sum
}

// Gauged returns the value that the gauge is set to with these values of its labels.
func (p *Plan) Gauged(gauge trimtab.Gauge, labelValues ...string) (value float64, isSet bool) {
	values := p.samples("gauge", "value", trimtab.Counter(gauge), labelValues)
	if len(values) == 0 {
		return 0, false
	}
	return values[len(values)-1], true
}

func (p *Plan) samples(actionType, member string, metric trimtab.Counter, labelValues []string) (values []float64) {
	for _, action := range p.Of(actionType) {
		isLabelled := func(name, value string) bool { return rawjson.Text(action.JSON, "labels", name) == value }
		if rawjson.Text(action.JSON, "name") == metric.Name && slices.EqualFunc(metric.Labels, labelValues, isLabelled) {
			value, err := strconv.ParseFloat(rawjson.At(action.JSON, member), 64)
			p.cluster.check(err)
			values = append(values, value)
		}
	}
	return values
}
