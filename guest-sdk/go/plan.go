package trimtab

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"trimtab.dev/sdk/internal/rawjson"
)

// A Plan is actions and an outcome. The host checks the actions against the manifest, and then applies them in order,
// leaving out those that would change nothing. The first refused write ends the plan, and the key is tried again.
//
// Each method changes the plan and returns it. An action takes its object as it is at that moment. If one cannot be
// written as JSON, the reconcile fails with that error, and nothing is applied. A nil plan does nothing.
type Plan struct {
	ctx       *Context
	actions   []string
	outcomes  []string
	keepGoing bool
	err       error
}

// NewPlan returns a plan that does nothing.
func NewPlan(ctx *Context) *Plan { return &Plan{ctx: ctx} }

// Err returns the first error that kept an action out of the plan.
func (p *Plan) Err() error { return p.err }

// IsEmpty reports whether it has no action.
func (p *Plan) IsEmpty() bool { return p == nil || len(p.actions) == 0 }

// ok keeps the first error, and reports whether there is none.
func (p *Plan) ok(err error) bool {
	if p.err == nil {
		p.err = err
	}
	return p.err == nil
}

func (p *Plan) add(name, value string) *Plan {
	p.actions = append(p.actions, `{"`+name+`":`+value+"}")
	return p
}

func (p *Plan) target(value any) string {
	target, err := p.ctx.target(value)
	p.ok(err)
	return target.document()
}

// KeepGoing goes on after a refused write. The key is still tried again, and [Context.Refusals] then lists each one.
func (p *Plan) KeepGoing() *Plan {
	p.keepGoing = true
	return p
}

// RequeueAfter reconciles again after this long, or sooner if the plan already says so. A failure outranks a timer.
func (p *Plan) RequeueAfter(delay time.Duration) *Plan {
	return p.end("requeueAfterMs", milliseconds(delay))
}

// Retry applies the actions, and then counts as a failure that is tried again with backoff. For nil it does nothing.
func (p *Plan) Retry(cause error) *Plan { return p.fail("retry", cause) }

// GiveUp applies the actions, and then counts as a failure that only a change can mend. A retry outranks it. For nil
// it does nothing.
func (p *Plan) GiveUp(cause error) *Plan { return p.fail("giveUp", cause) }

func (p *Plan) fail(outcome string, cause error) *Plan {
	if cause == nil {
		return p
	}
	return p.end(outcome, rawjson.Quote(cause.Error()))
}

func (p *Plan) end(outcome, value string) *Plan {
	p.outcomes = append(p.outcomes, rawjson.Object(outcome, value))
	return p
}

// milliseconds rounds up, so that a timer is never early.
func milliseconds(d time.Duration) string {
	whole := d.Milliseconds()
	if d%time.Millisecond > 0 {
		whole++
	}
	return strconv.FormatInt(max(whole, 0), 10)
}

// Then appends another plan, and takes the more urgent outcome. Whether it keeps going stays as this one has it.
func (p *Plan) Then(next *Plan) *Plan {
	if next != nil {
		p.ok(next.err)
		p.actions = append(p.actions, next.actions...)
		p.outcomes = append(p.outcomes, next.outcomes...)
	}
	return p
}

// Extension adds an action that is newer than this SDK, in the form that test cases use.
func (p *Plan) Extension(action any) *Plan {
	if text, err := marshal(action); p.ok(err) {
		p.actions = append(p.actions, text)
	}
	return p
}

// documents returns the head and then the actions.
func (p *Plan) documents() ([]string, error) {
	if p == nil {
		return []string{"{}"}, nil
	}
	var head rawjson.Builder
	head.AddFlag("keepGoing", p.keepGoing)
	if len(p.outcomes) > 0 {
		head.Add("outcomes", rawjson.List(p.outcomes...))
	}
	return append([]string{head.String()}, p.actions...), p.err
}

func readPlan(ctx *Context, documents []string) *Plan {
	return &Plan{
		ctx:       ctx,
		actions:   documents[1:],
		outcomes:  rawjson.Split(rawjson.At(documents[0], "outcomes")),
		keepGoing: rawjson.At(documents[0], "keepGoing") == "true",
	}
}

// rewrite replaces the plan with what the shared logic makes of these arguments and of it.
func (p *Plan) rewrite(name string, arguments ...string) *Plan {
	documents, err := p.documents()
	if err != nil {
		return p
	}
	if documents, err = p.ctx.ask(name, slices.Concat(arguments, documents)...); p.ok(err) {
		*p = *readPlan(p.ctx, documents)
	}
	return p
}

// Children makes wanted the children of owner: it applies each, with owner as its controller and in owner's namespace
// if it has none, and then deletes owner's other children of these kinds.
//
// It plans nothing for an owner that is terminating or released. It never adopts: where a wanted name belongs to an
// object that owner does not control, it returns an error and leaves the plan as it was.
//
// An apply repairs drift only if the change wakes the key, so leave the children's kinds whole in [Setup].
func (p *Plan) Children(owner any, kinds []AnyKind, wanted ...any) error {
	original, err := p.ctx.Original(owner)
	if !p.ok(err) {
		return p.err
	}
	kindDocuments := make([]string, len(kinds))
	for i, kind := range kinds {
		kindDocuments[i] = kind.gvk().document()
	}
	arguments := []string{original.text, rawjson.List(kindDocuments...)}
	for _, child := range wanted {
		object, err := toObject(child, p.ctx.readAs(child))
		if errors.Is(err, errNilObject) {
			err = fmt.Errorf("a wanted child of %s is nil", original)
		}
		if !p.ok(err) {
			return p.err
		}
		arguments = append(arguments, object.text)
	}
	actions, err := p.ctx.ask("children", arguments...)
	p.actions = append(p.actions, actions...)
	return err
}
