package trimtab

// This is the side of docs/dispatch.md that does not depend on Wasm, so that the fake runs the same code as the host.

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"trimtab.dev/sdk/internal/bridge"
	"trimtab.dev/sdk/internal/rawjson"
)

func init() {
	bridge.Configure = func(policy any, context string, ask bridge.Call) (string, bridge.Call, error) {
		configured, answer, err := configure(policy.(Policy), context, ask)
		if err != nil {
			return "", nil, err
		}
		return answer, configured.dispatch, nil
	}
	bridge.NewContext = func(ask bridge.Call) any { return newContext(ask, &Wiring{}) }
	bridge.Finish = func(plan any) ([]string, error) { return plan.(*Plan).documents() }
}

type instance struct {
	ask    bridge.Call
	wiring Wiring

	// Each is nil where the policy lacks the role.
	predicate  Predicate
	mapper     Mapper
	reconciler Reconciler
	validator  Validator
	mutator    Mutator
	converter  Converter
}

// configure ignores `loaded`. An instance that skipped work would have other caches, so a replay would make other maps,
// which draw from the same generator as math/rand.
func configure(policy Policy, context string, ask bridge.Call) (*instance, string, error) {
	in := &instance{ask: ask, wiring: readWiring(context)}
	in.predicate, _ = policy.(Predicate)
	in.mapper, _ = policy.(Mapper)
	in.reconciler, _ = policy.(Reconciler)
	in.validator, _ = policy.(Validator)
	in.mutator, _ = policy.(Mutator)
	in.converter, _ = policy.(Converter)
	for _, role := range in.wiring.Roles {
		if method, has := in.method(role); !has {
			return nil, "", fmt.Errorf("the manifest makes this policy a %s, but %T has no method %s", role, policy, method)
		}
	}
	if config := rawjson.At(context, "config"); !rawjson.IsNull(config) {
		if err := decodeSettings(config, policy); err != nil {
			return nil, "", fmt.Errorf("config: %w", err)
		}
	}
	setup := &Setup{Wiring: in.wiring}
	if err := policy.Setup(setup); err != nil {
		return nil, "", err
	}
	answer, err := setup.answer()
	return in, answer, err
}

func (in *instance) method(role Role) (signature string, has bool) {
	switch role {
	case RolePredicate:
		return "Filter(*Context, Event) (Verdict, error)", in.predicate != nil
	case RoleMapper:
		return "Map(*Context, Event) ([]Key, error)", in.mapper != nil
	case RoleReconciler:
		return "Reconcile(*Context, Request) (*Plan, error)", in.reconciler != nil
	case RoleValidator:
		return "Validate(*Context, Admission) (Ruling, error)", in.validator != nil
	case RoleMutator:
		return "Mutate(*Context, Admission) (Mutation, error)", in.mutator != nil
	case RoleConverter:
		return "Convert(*Context, *Object, string) (any, error)", in.converter != nil
	}
	return "for it in this version of the SDK", false
}

func decodeSettings(config string, policy Policy) error {
	if reflect.TypeOf(policy).Kind() != reflect.Pointer {
		return fmt.Errorf("register a pointer to the %T, so that its settings can be read into it", policy)
	}
	decoder := json.NewDecoder(strings.NewReader(config))
	decoder.DisallowUnknownFields()
	return decoder.Decode(policy)
}

func (in *instance) dispatch(name string, arguments ...string) ([]string, error) {
	ctx := newContext(in.ask, &in.wiring)
	switch name {
	case "filter":
		return in.filter(ctx, readEvent(arguments))
	case "keys":
		return in.keys(ctx, readEvent(arguments))
	case "reconcile":
		return in.reconcile(ctx, Request{readKey(arguments[0]), readObject(arguments[1])}), nil
	case "validate":
		ruling, err := in.validator.Validate(ctx, readAdmission(arguments))
		return []string{ruling.document()}, err
	case "mutate":
		return in.mutate(ctx, readAdmission(arguments))
	case "convert":
		return in.convert(ctx, &Object{arguments[1]}, rawjson.Unquote(arguments[0]))
	}
	return nil, fmt.Errorf("this version of the SDK does not know %q", name)
}

func (in *instance) filter(ctx *Context, event Event) ([]string, error) {
	verdict, err := in.predicate.Filter(ctx, event)
	name := "drop"
	if verdict.Keep {
		name = "keep"
	}
	return []string{rawjson.Object(name, rawjson.Quote(verdict.Reason))}, err
}

func (in *instance) keys(ctx *Context, event Event) ([]string, error) {
	keys, err := in.mapper.Map(ctx, event)
	documents := make([]string, len(keys))
	for i, key := range keys {
		documents[i] = key.document()
	}
	return documents, err
}

func (in *instance) reconcile(ctx *Context, req Request) []string {
	ctx.reconciled = req.Object
	plan, err := in.reconciler.Reconcile(ctx, req)
	var documents []string
	if err == nil {
		documents, err = plan.documents()
	}
	if err != nil {
		failure := NewPlan(ctx)
		if IsTerminal(err) {
			failure.GiveUp(err)
		} else {
			failure.Retry(err)
		}
		documents, _ = failure.documents()
	}
	return slices.Insert(documents, 1, ctx.polls...)
}

func (in *instance) mutate(ctx *Context, req Admission) ([]string, error) {
	if req.Object == nil {
		return nil, errors.New("a delete has only an old object")
	}
	mutation, err := in.mutator.Mutate(ctx, req)
	object := req.Object
	if err == nil && mutation.Object != nil {
		object, err = withChanges(req.Object, mutation.Object)
	}
	if err != nil {
		return nil, err
	}
	return []string{rawjson.Object("warnings", rawjson.QuoteAll(mutation.Warnings)), object.text}, nil
}

func (in *instance) convert(ctx *Context, object *Object, apiVersion string) ([]string, error) {
	converted, err := in.converter.Convert(ctx, object, apiVersion)
	if err == nil {
		object, err = toObject(converted, NewObject(GVK{apiVersion, object.GVK().Kind}, Key{}))
	}
	if err != nil {
		return nil, err
	}
	return []string{object.text}, nil
}
