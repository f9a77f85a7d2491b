package trimtab

import (
	"strconv"

	"trimtab.dev/sdk/internal/rawjson"
)

// A Finalizer has a name such as "example.com/cleanup". The policy must be handed metadata.finalizers.
type Finalizer string

// Guard returns the plan of live, with the finalizer in place first, or that of cleanup once the object is terminating.
// The finalizer goes when cleanup says that it is done, and all of its plan has been applied. Until then, something
// must wake the key again: a call, a watched object or a timer. A released object only loses the finalizer.
func (f Finalizer) Guard(
	ctx *Context, object any, live func() (*Plan, error), cleanup func() (plan *Plan, done bool, err error),
) (*Plan, error) {
	original, err := ctx.Original(object)
	if err != nil {
		return nil, err
	}
	name := rawjson.Quote(string(f))
	stage, err := ctx.ask("finalizerStage", original.text, name)
	if err != nil {
		return nil, err
	}
	var plan *Plan
	done := false
	switch rawjson.Unquote(stage[0]) {
	case "live":
		plan, err = live()
	case "cleanup":
		plan, done, err = cleanup()
	}
	if err != nil {
		return nil, err
	}
	if plan == nil {
		plan = NewPlan(ctx)
	}
	return plan, plan.rewrite("finalizerPlan", original.text, name, strconv.FormatBool(done)).err
}

// AddFinalizer adds a finalizer. [Finalizer.Guard] covers the whole life cycle.
func (p *Plan) AddFinalizer(target any, name Finalizer) *Plan {
	return p.add("addFinalizer", rawjson.Object("target", p.target(target), "name", rawjson.Quote(string(name))))
}

// RemoveFinalizer removes this finalizer and no other.
func (p *Plan) RemoveFinalizer(target any, name Finalizer) *Plan {
	return p.add("removeFinalizer", rawjson.Object("target", p.target(target), "name", rawjson.Quote(string(name))))
}
