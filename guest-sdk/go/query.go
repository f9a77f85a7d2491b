package trimtab

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"trimtab.dev/sdk/internal/rawjson"
)

// A ListOption narrows [Kind.List] or [Kind.Search]. All that are given must match.
type ListOption interface {
	narrow(ctx *Context, q *query) error
}

type query struct {
	namespace, ownerUID string
	labels, fields      []string
}

func newQuery(ctx *Context, options []ListOption) (query, error) {
	var q query
	for _, option := range options {
		if err := option.narrow(ctx, &q); err != nil {
			return q, err
		}
	}
	return q, nil
}

func (q query) document() *rawjson.Builder {
	var document rawjson.Builder
	document.AddText("namespace", q.namespace)
	document.AddText("labels", strings.Join(q.labels, ","))
	document.AddText("ownerUid", q.ownerUID)
	if len(q.fields) > 0 {
		document.Add("fields", rawjson.List(q.fields...))
	}
	return &document
}

// InNamespace keeps to one namespace. The empty one means all that the manifest grants.
type InNamespace string

func (namespace InNamespace) narrow(_ *Context, q *query) error {
	q.namespace = string(namespace)
	return nil
}

// MatchingSelector is a label selector as `kubectl -l` takes it, such as the String of a labels.Selector.
type MatchingSelector string

func (selector MatchingSelector) narrow(_ *Context, q *query) error {
	if strings.TrimSpace(string(selector)) != "" {
		q.labels = append(q.labels, string(selector))
	}
	return nil
}

// MatchingLabels requires each of these labels. A malformed name or value is an error.
type MatchingLabels map[string]string

func (labels MatchingLabels) narrow(ctx *Context, q *query) error {
	return LabelSelector{MatchLabels: labels}.narrow(ctx, q)
}

// MatchingFields requires a value at each path, which must be among the fields that the policy is handed. It needs no
// index. A number or a boolean is compared as JSON writes it, and "" matches an absent field.
type MatchingFields map[string]string

func (fields MatchingFields) narrow(_ *Context, q *query) error {
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		q.fields = append(q.fields, rawjson.QuoteAll([]string{path, fields[path]}))
	}
	return nil
}

type ownedBy struct{ owner any }

// OwnedBy keeps to the objects that name owner in any owner reference.
func OwnedBy(owner any) ListOption { return ownedBy{owner} }

func (option ownedBy) narrow(ctx *Context, q *query) error {
	owner, err := ctx.Original(option.owner)
	if err != nil {
		return err
	}
	if q.ownerUID = owner.UID(); q.ownerUID == "" {
		return errors.New(owner.String() + " has no UID, so it cannot be an owner")
	}
	if namespace := owner.Namespace(); namespace != "" {
		q.namespace = namespace
	}
	return nil
}
