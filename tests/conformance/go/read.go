package main

import (
	"errors"
	"fmt"
	"iter"
	"time"

	trimtab "trimtab.dev/sdk"
)

// A survey gathers answers, and the errors that came with them.
type survey struct {
	seen members
	err  error
}

func (s *survey) put(name string) func(any, error) {
	return func(value any, err error) { s.seen[name], s.err = value, errors.Join(s.err, err) }
}

func names[T any](objects []*T) []string {
	names := []string{}
	for _, object := range objects {
		switch object := any(object).(type) {
		case *trimtab.Object:
			names = append(names, object.Name())
		case trimtab.Named:
			names = append(names, object.GetName())
		}
	}
	return names
}

func named[T any](objects []*T, err error) ([]string, error) { return names(objects), err }

func optional(object *trimtab.Object, err error) (*trimtab.Object, error) {
	return object, trimtab.IgnoreNotFound(err)
}

func collect[T any](results iter.Seq2[T, error]) (all []T, _ error) {
	for result, err := range results {
		if err != nil {
			return nil, err
		}
		all = append(all, result)
	}
	return all, nil
}

func (p *Policy) read(ctx *trimtab.Context, widget *Widget) (members, error) {
	s := survey{seen: members{"nowMs": time.Now().UnixMilli(), "randomBytes": len(ctx.Random(5)), "limit": p.Limit}}
	s.put("pod")(optional(trimtab.Untyped("v1", "Pod").Get(ctx, trimtab.ParseKey("shop/a"))))
	s.put("set")(optional(replicaSets.Get(ctx, trimtab.ParseKey("shop/set"))))
	if node, err := nodes.Get(ctx, trimtab.Key{Name: "one"}); err == nil {
		s.put("node")(node.Key().String(), nil)
	}
	_, err := pods.Get(ctx, trimtab.ParseKey("shop/missing"))
	s.put("missing")(trimtab.IsNotFound(err), nil)
	s.put("all")(named(pods.List(ctx)))
	s.put("chosen")(named(pods.List(ctx, trimtab.InNamespace(widget.Namespace),
		trimtab.MatchingSelector("tier in (db)"), trimtab.MatchingFields{"spec.nodeName": "one"})))
	s.put("owned")(named(replicaSets.List(ctx, trimtab.OwnedBy(widget))))
	return s.seen, s.err
}

func search(ctx *trimtab.Context, widget *Widget) (members, error) {
	pod, err := pods.Get(ctx, trimtab.ParseKey("shop/a"))
	if err != nil {
		return nil, err
	}
	s, beside := survey{seen: members{}}, trimtab.InNamespace(widget.Namespace)
	near := pods.Search(ctx, beside)
	s.put("count")(near.Count())
	s.put("sum")(near.Below(widget, trimtab.FollowController).Sum(restarts))
	keys, err := collect(near.Numbered("p-").Keys())
	texts := []string{}
	for _, key := range keys {
		texts = append(texts, key.String())
	}
	s.put("keys")(texts, err)
	restless := near.Where(trimtab.Greater(restarts, 1), trimtab.Not(trimtab.In("spec.nodeName", "two")))
	s.put("restless")(named(collect(restless.Descending(restarts).All())))
	for first, err := range trimtab.Untyped("v1", "Pod").Search(ctx, beside).Fields("spec.nodeName").All() {
		s.put("first")(first, err)
		break
	}
	s.put("above")(named(collect(widgets.Search(ctx).Above(pod, trimtab.FollowAll).All())))
	return s.seen, s.err
}

func walk(ctx *trimtab.Context, widget *Widget) (members, error) {
	pod, err := pods.Get(ctx, trimtab.ParseKey("shop/b"))
	if err != nil {
		return nil, err
	}
	s := survey{seen: members{}}
	s.put("controllers")(named(widgets.Ancestors(ctx, pod, trimtab.FollowController)))
	s.put("owners")(named(widgets.Ancestors(ctx, pod, trimtab.FollowAll)))
	s.put("controlled")(named(pods.Descendants(ctx, widget, trimtab.FollowController)))
	s.put("owned")(named(pods.Descendants(ctx, widget, trimtab.FollowAll)))
	s.put("children")(named(replicaSets.Children(ctx, widget)))
	return s.seen, s.err
}

func attempt(ctx *trimtab.Context) members {
	refusals, calls, changes := []string{}, []string{}, []members{}
	for _, refusal := range ctx.Refusals() {
		refusals = append(refusals, fmt.Sprintf("%s %d %s %s", refusal.Target, refusal.Code, refusal.Reason, refusal.Message))
	}
	for _, id := range append(ctx.CallIDs(), "other") {
		calls = append(calls, id+": "+describeProgress(ctx.Progress(id)))
	}
	node := func(pod *trimtab.Object) any {
		if pod == nil {
			return nil
		}
		return pod.Raw("spec.nodeName")
	}
	events, complete := ctx.Changes()
	for _, event := range events {
		changes = append(changes, members{"key": event.Key.String(), "from": node(event.Before), "to": node(event.After)})
	}
	return members{"released": ctx.Released(), "refusals": refusals, "calls": calls, "changes": changes, "complete": complete}
}

func describeProgress(progress trimtab.Progress) string {
	switch {
	case progress.Output != nil:
		return fmt.Sprintf("exited %d %s %s", progress.Output.ExitCode, progress.Output.Stdout, progress.Output.Stderr)
	case progress.Response != nil:
		etags := append(progress.Response.Header["etag"], "-")
		return fmt.Sprintf("%d %s %s", progress.Response.StatusCode, etags[0], progress.Response.Body)
	case progress.Err != nil:
		return "failed " + progress.Err.Error()
	case progress.Pending:
		return "pending"
	}
	return "unsent"
}

func describePoll(polled *trimtab.Polled) members {
	ms := []int64{polled.Age.Milliseconds(), polled.UnchangedFor.Milliseconds(), polled.FailingFor.Milliseconds()}
	if polled.Err != nil {
		return members{"ms": ms, "failed": polled.Err.Error()}
	}
	return members{"ms": ms, "failed": nil}
}
