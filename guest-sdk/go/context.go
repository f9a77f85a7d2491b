package trimtab

import (
	"context"
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"trimtab.dev/sdk/internal/bridge"
	"trimtab.dev/sdk/internal/rawjson"
)

// A Context is a policy's view of the world, for one call. Objects are read through a [Kind]. It is not safe for
// concurrent use. As a context.Context it is never done, since the host ends a call that takes too long.
type Context struct {
	context.Context

	ask    bridge.Call
	wiring *Wiring
	// reconciled is nil in other roles, and once the object is gone.
	reconciled *Object
	polls      []string

	// originals has the text behind each typed value, by its pointer.
	originals map[any]*Object
	// decoded has the same objects in order, and byUID the first `indexed` of those.
	decoded []*Object
	byUID   map[string]*Object
	indexed int
	// searched has the kinds whose objects were decoded and not kept, since they may be too many.
	searched []GVK
}

func newContext(ask bridge.Call, wiring *Wiring) *Context {
	return &Context{Context: context.Background(), ask: ask, wiring: wiring}
}

// Wiring says how the manifest wires this policy.
func (ctx *Context) Wiring() Wiring { return *ctx.wiring }

// must asks a question that has no error.
func (ctx *Context) must(name string, arguments ...string) []string {
	documents, err := ctx.ask(name, arguments...)
	if err != nil {
		panic(fmt.Errorf("the host did not answer %s: %w", name, err))
	}
	return documents
}

func (ctx *Context) get(kind GVK, key Key) (*Object, error) {
	// A released object is no longer in the cache, and must still lose its finalizer.
	if ctx.reconciled != nil && ctx.reconciled.GVK() == kind && ctx.reconciled.Key() == key {
		return ctx.reconciled, nil
	}
	documents, err := ctx.ask("get", kind.document(), key.document())
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, notFoundError{Target{kind, key}}
	}
	return &Object{documents[0]}, nil
}

func (ctx *Context) remember(value any, object *Object) {
	if ctx.originals == nil {
		ctx.originals = map[any]*Object{}
	}
	ctx.originals[value] = object
	ctx.decoded = append(ctx.decoded, object)
}

// readAs returns the object that this very pointer was decoded from, or nil.
func (ctx *Context) readAs(value any) *Object {
	if reflect.ValueOf(value).Kind() != reflect.Pointer {
		return nil
	}
	return ctx.originals[value]
}

// Original returns the object that a typed value, or a copy of one, was read from. It has the fields that the type
// lacks, and none of the policy's changes. For a value that was not read, it returns what [ToObject] does.
func (ctx *Context) Original(value any) (*Object, error) {
	if object, isObject := value.(*Object); isObject {
		return ToObject(object)
	}
	read := ctx.readAs(value)
	if named, isNamed := value.(Named); isNamed && read != nil && KeyOf(named) == read.Key() {
		return read, nil
	}
	object, err := toObject(value, read)
	if err != nil {
		return nil, err
	}
	target, uid := object.Target(), object.UID()
	if read != nil && (read.Target() == target || target.Name == "") {
		return read, nil
	}
	if uid == "" {
		return object, nil
	}
	read = ctx.withUID(uid)
	if read == nil && slices.Contains(ctx.searched, target.GVK) {
		if read, err = ctx.get(target.GVK, target.Key); IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	if read != nil && read.Target() == target && read.UID() == uid {
		return read, nil
	}
	return object, nil
}

func (ctx *Context) withUID(uid string) *Object {
	if ctx.byUID == nil {
		ctx.byUID = map[string]*Object{}
	}
	for _, object := range ctx.decoded[ctx.indexed:] {
		ctx.byUID[object.UID()] = object
	}
	ctx.indexed = len(ctx.decoded)
	return ctx.byUID[uid]
}

func (ctx *Context) target(value any) (Target, error) {
	if target, isTarget := value.(Target); isTarget {
		return target, nil
	}
	object, err := ctx.Original(value)
	if err != nil {
		return Target{}, err
	}
	return object.Target(), nil
}

// Now returns the time, which is the same throughout one call. So is time.Now, but a native test can set only this.
func (ctx *Context) Now() time.Time { return time.UnixMilli(rawjson.Int(ctx.must("now")[0])).UTC() }

// Random returns bytes fit for keys and passwords, as crypto/rand does, but a native test can seed them. They differ
// on each call, so write them once, with [Plan.Create].
func (ctx *Context) Random(length int) []byte {
	bytes, err := base64.StdEncoding.DecodeString(rawjson.Unquote(ctx.must("random", strconv.Itoa(length))[0]))
	if err != nil {
		panic(fmt.Errorf("the host's random bytes: %w", err))
	}
	return bytes
}

// RandomText returns random ASCII letters and digits, each equally likely.
func (ctx *Context) RandomText(length int) string {
	text := make([]byte, 0, length)
	for len(text) < length {
		for _, random := range ctx.Random(2 * (length - len(text))) {
			if c := random & 0x7f; isAlphanumeric(c) && len(text) < length {
				text = append(text, c)
			}
		}
	}
	return string(text)
}

func isAlphanumeric(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

// Released reports whether the object has left the `for` selector: let go of it, and destroy nothing. It is for
// reconcilers only.
func (ctx *Context) Released() bool { return ctx.must("released")[0] == "true" }

// IsLeaving reports whether the object being reconciled is terminating or released, so that nothing should be made for
// it. It is for reconcilers only.
func (ctx *Context) IsLeaving() bool {
	return ctx.reconciled != nil && ctx.reconciled.IsTerminating() || ctx.Released()
}

// A Refusal is a write that the API server refused.
type Refusal struct {
	Target Target
	// Code is the HTTP status.
	Code int
	// Reason is one word, such as Forbidden or Invalid.
	Reason  string
	Message string
}

func (r Refusal) String() string { return r.Target.String() + ": " + r.Message }

// Refusals returns the writes of this key's previous plan that the API server refused. It is for reconcilers only.
func (ctx *Context) Refusals() []Refusal {
	var refusals []Refusal
	for _, document := range ctx.must("refusals") {
		refusals = append(refusals, Refusal{
			Target:  readTarget(rawjson.At(document, "target")),
			Code:    int(rawjson.Int(document, "code")),
			Reason:  rawjson.Text(document, "reason"),
			Message: rawjson.Text(document, "message"),
		})
	}
	return refusals
}

// Changes returns the watch events that were routed to this key, of the kinds named in [Setup.NeedChanges]. It is for
// reconcilers only.
//
// Each is handed over until a plan is applied whole, and never after. Where some may be missing, as in a key's first
// call, complete is false. So use them to report what happened, and decide what should be from the present state.
func (ctx *Context) Changes() (events []Event, complete bool) {
	documents := ctx.must("changes")
	for event := range slices.Chunk(documents[1:], 3) {
		events = append(events, readEvent(event))
	}
	return events, rawjson.At(documents[0], "complete") == "true"
}
