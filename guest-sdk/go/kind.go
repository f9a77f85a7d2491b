package trimtab

import (
	"reflect"
	"slices"
	"sync"

	"trimtab.dev/sdk/internal/rawjson"
)

// A Kind reads the objects of one kind as values of the type T.
type Kind[T any] struct{ GVK }

// kinds says what a value with no apiVersion and kind is, as a scheme does.
var kinds = struct {
	sync.RWMutex
	byType map[reflect.Type][]GVK
	types  []reflect.Type
}{byType: map[reflect.Type][]GVK{}}

// NewKind joins a kind to a type that encoding/json can read and write, such as one of k8s.io/api. Values of that type
// then need no TypeMeta.
//
// Keep the result in a package-level variable. The SDK then studies the type once, and not in each call.
func NewKind[T any](apiVersion, kind string) Kind[T] {
	gvk, t := GVK{apiVersion, kind}, reflect.TypeFor[T]()
	kinds.Lock()
	defer kinds.Unlock()
	if kinds.byType[t] == nil {
		kinds.types = append(kinds.types, t)
	}
	if !slices.Contains(kinds.byType[t], gvk) {
		kinds.byType[t] = append(kinds.byType[t], gvk)
	}
	return Kind[T]{gvk}
}

// Untyped returns a kind whose objects are read as an [*Object].
func Untyped(apiVersion, kind string) Kind[Object] { return Kind[Object]{GVK{apiVersion, kind}} }

func kindsOf(t reflect.Type) []GVK {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	kinds.RLock()
	defer kinds.RUnlock()
	return kinds.byType[t]
}

// Get returns one object, or an error that [IsNotFound]. For the object being reconciled it returns the state that the
// call was handed, also after a release.
//
// Reading a kind or a namespace that the manifest does not list ends the call, so a missing grant never looks like a
// missing object.
func (k Kind[T]) Get(ctx *Context, key Key) (*T, error) {
	object, err := ctx.get(k.GVK, key)
	if err != nil {
		return nil, err
	}
	return k.Decode(ctx, object)
}

// List returns the objects that match all options, by namespace and then name. For very many, use [Kind.Search].
func (k Kind[T]) List(ctx *Context, options ...ListOption) ([]*T, error) {
	query, err := newQuery(ctx, options)
	if err != nil {
		return nil, err
	}
	return k.ask(ctx, "find", k.document(), query.document().String())
}

// Decode returns an object that the policy was handed, such as that of an [Event], as a T. It returns nil for nil.
func (k Kind[T]) Decode(ctx *Context, object *Object) (*T, error) {
	value, err := decode[T](object)
	if value != nil && any(value) != any(object) {
		ctx.remember(value, object)
	}
	return value, err
}

func decode[T any](object *Object) (*T, error) {
	if same, isUntyped := any(object).(*T); isUntyped || object == nil {
		return same, nil
	}
	value := new(T)
	if err := object.Into(value); err != nil {
		return nil, err
	}
	return value, nil
}

func (k Kind[T]) ask(ctx *Context, name string, arguments ...string) ([]*T, error) {
	documents, err := ctx.ask(name, arguments...)
	if err != nil {
		return nil, err
	}
	values := make([]*T, len(documents))
	for i, document := range documents {
		if values[i], err = k.Decode(ctx, &Object{document}); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Follow says which owner references a walk follows.
type Follow string

// The references that a walk may follow.
const (
	FollowController Follow = "controller"
	FollowAll        Follow = "all"
)

// Ancestors returns every object of this kind above object, nearest first.
//
// A walk passes through the kinds that the manifest lists for the namespace, and checks each UID. A policy that names
// its fields calls [Setup.NeedOwnerChains].
func (k Kind[T]) Ancestors(ctx *Context, object any, follow Follow) ([]*T, error) {
	return k.walk(ctx, "ancestors", object, rawjson.Quote(string(follow)))
}

// Ancestor returns the nearest object of this kind up the chain of controllers, or nil.
func (k Kind[T]) Ancestor(ctx *Context, object any) (*T, error) {
	ancestors, err := k.Ancestors(ctx, object, FollowController)
	if len(ancestors) == 0 {
		return nil, err
	}
	return ancestors[0], nil
}

// Descendants returns every object of this kind below owner, nearest first. It does not look below those, as
// [Search.Below] does.
func (k Kind[T]) Descendants(ctx *Context, owner any, follow Follow) ([]*T, error) {
	return k.walk(ctx, "descendants", owner, rawjson.Quote(string(follow)))
}

// Children returns the objects of this kind that owner controls.
func (k Kind[T]) Children(ctx *Context, owner any) ([]*T, error) {
	return k.walk(ctx, "dependents", owner)
}

func (k Kind[T]) walk(ctx *Context, name string, start any, more ...string) ([]*T, error) {
	object, err := ctx.Original(start)
	if err != nil {
		return nil, err
	}
	return k.ask(ctx, name, append([]string{object.text, k.document()}, more...)...)
}
