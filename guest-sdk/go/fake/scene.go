package fake

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	trimtab "trimtab.dev/sdk"
	"trimtab.dev/sdk/internal/bridge"
	"trimtab.dev/sdk/internal/rawjson"
)

type document = map[string]any

// A scene is the cluster as one call sees it.
type scene struct {
	cluster  *Cluster
	objects  []*trimtab.Object
	primary  trimtab.AnyKind
	readable []trimtab.AnyKind
	// answer is the policy's to `configure`.
	answer string
}

func (c *Cluster) newScene() *scene {
	return &scene{cluster: c, objects: c.objects, primary: c.For, readable: c.Readable}
}

// configure returns the policy's dispatch function, for a call that is shown these objects.
func (s *scene) configure(policy trimtab.Policy, role trimtab.Role, shown ...*trimtab.Object) bridge.Call {
	s.cluster.t.Helper()
	context := rawjson.Set(s.context("{}", shown...), []string{"roles"}, rawjson.QuoteAll([]trimtab.Role{role}))
	if role == trimtab.RolePredicate {
		context = rawjson.Set(context, []string{"filtered"}, rawjson.At(context, "shown"))
	}
	answer, dispatch, err := bridge.Configure(policy, context, s.ask)
	s.cluster.check(err)
	s.answer = answer
	return dispatch
}

// context stands in for a manifest that watches every kind in sight.
func (s *scene) context(config string, shown ...*trimtab.Object) string {
	seen := slices.Concat(s.objects, shown)
	for _, event := range s.cluster.Changes {
		seen = append(seen, event.Objects()...)
	}
	readable := s.readable
	if readable == nil {
		readable = kindsOf(seen)
	}
	return s.cluster.text(document{
		"config": json.RawMessage(config), "for": s.primary, "shown": kindsOf(shown), "watched": readable, "readable": readable,
	})
}

func kindsOf(objects []*trimtab.Object) []trimtab.AnyKind {
	var kinds []trimtab.AnyKind
	for _, object := range objects {
		if !slices.Contains(kinds, trimtab.AnyKind(object.GVK())) {
			kinds = append(kinds, object.GVK())
		}
	}
	return kinds
}

func (s *scene) reconcile(dispatch bridge.Call, key trimtab.Key, object string) (*Plan, error) {
	s.cluster.t.Helper()
	documents, err := dispatch("reconcile", s.cluster.text(keyDocument(key)), object)
	s.cluster.check(err)
	return s.finish(documents)
}

// show returns an object as a policy would be handed it.
func (s *scene) show(object *trimtab.Object) string {
	s.cluster.t.Helper()
	if object == nil {
		return "null"
	}
	return s.must("show", s.cluster.text(object))[0]
}

func (s *scene) must(name string, arguments ...string) []string {
	s.cluster.t.Helper()
	documents, err := s.ask(name, arguments...)
	s.cluster.check(err)
	return documents
}

func (s *scene) ask(name string, arguments ...string) ([]string, error) {
	c := s.cluster
	c.t.Helper()
	reply, err := runHost(rawjson.Object("world", s.world(), "ask", rawjson.Quote(name), "arguments", rawjson.List(arguments...)))
	c.check(err)
	if failure := rawjson.At(reply, "failure"); failure != "" {
		c.t.Fatalf("the host would end this call at %s: %s", name, rawjson.Unquote(failure))
	}
	if cause := rawjson.At(reply, "error"); cause != "" {
		return nil, errors.New(rawjson.Unquote(cause))
	}
	if name == "random" {
		c.Seed++
	}
	return rawjson.Split(rawjson.At(reply, "results")), nil
}

func (s *scene) world() string {
	c := s.cluster
	refusals, calls, polls := []document{}, document{}, document{}
	for _, r := range c.Refusals {
		refusals = append(refusals, document{"target": target(r.Target), "code": r.Code, "reason": r.Reason, "message": r.Message})
	}
	for id, call := range c.Calls {
		calls[id] = progress(call)
	}
	for id, poll := range c.Polls {
		polls[id] = document{
			"last":        progress(trimtab.Progress{Response: poll.Response, Err: poll.Err}),
			"ageMs":       poll.Age.Milliseconds(),
			"unchangedMs": poll.UnchangedFor.Milliseconds(),
			"failingMs":   poll.FailingFor.Milliseconds(),
		}
	}
	world := document{
		"objects": append([]*trimtab.Object{}, s.objects...), "nowMs": c.Now.UnixMilli(), "seed": c.Seed,
		"refusals": refusals, "released": c.Released, "calls": calls, "polls": polls,
	}
	for name, value := range rawjson.Index(s.answer) {
		if name == "needs" || name == "metrics" {
			world[name] = json.RawMessage(value)
		}
	}
	if s.readable != nil {
		world["readable"] = s.readable
	}
	if c.Changes != nil {
		changes := []document{}
		for _, event := range c.Changes {
			changes = append(changes, document{"before": event.Before, "after": event.After})
		}
		world["changes"] = changes
	}
	return c.text(world)
}

func progress(p trimtab.Progress) any {
	body := func(bytes []byte) document { return document{"base64": append([]byte{}, bytes...)} }
	switch {
	case p.Pending:
		return "pending"
	case p.Response != nil:
		headers := [][2]string{}
		for name, values := range p.Response.Header {
			for _, value := range values {
				headers = append(headers, [2]string{name, value})
			}
		}
		return document{"answered": document{"status": p.Response.StatusCode, "headers": headers, "body": body(p.Response.Body)}}
	case p.Output != nil:
		return document{"exited": document{
			"exitCode": p.Output.ExitCode, "truncated": p.Output.Truncated,
			"stdout": body(p.Output.Stdout), "stderr": body(p.Output.Stderr),
		}}
	case p.Err != nil:
		return document{"failed": p.Err.Error()}
	}
	return "unsent"
}

func target(t trimtab.Target) document {
	return document{"apiVersion": t.APIVersion, "kind": t.Kind, "key": keyDocument(t.Key)}
}

func keyDocument(key trimtab.Key) any {
	if strings.Contains(key.Namespace, "/") {
		return document{"namespace": key.Namespace, "name": key.Name}
	}
	if strings.Contains(key.Name, "/") {
		return key.Namespace + "/" + key.Name
	}
	return key.String()
}

func readKey(text string) trimtab.Key {
	if rawjson.IsObject(text) {
		return trimtab.Key{Namespace: rawjson.Text(text, "namespace"), Name: rawjson.Text(text, "name")}
	}
	return trimtab.ParseKey(rawjson.Unquote(text))
}
