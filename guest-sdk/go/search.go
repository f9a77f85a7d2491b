package trimtab

import (
	"cmp"
	"iter"
	"slices"
	"strconv"

	"trimtab.dev/sdk/internal/rawjson"
)

// Pages double from the first size to the last, so that taking a few results is cheap and taking all is too.
const firstPage, largestPage = 16, 1024

// A Search is a question about objects that may be too many or too large to hold. Each method that narrows it returns
// another, so one can be the start of several. An error of its results describes a malformed search.
//
// The list options, the name, the owner's kind and the walk decide what the host reads. It reads that once in a call,
// so all pages, counts and sums agree, whatever their filters. Every path must be among the fields that the policy
// needs, and may enter lists, as in "spec.containers[].image".
type Search[T any] struct {
	ctx               *Context
	kind              GVK
	query             query
	err               error
	prefix, ownerKind string
	isNumbered        bool
	filters           []Filter
	skip              int
	// These are members of the document, as JSON.
	below, above, order, fields string
}

// Search starts a search among the objects that match. Nothing is read until it is asked for a result.
func (k Kind[T]) Search(ctx *Context, options ...ListOption) Search[T] {
	query, err := newQuery(ctx, options)
	return Search[T]{ctx: ctx, kind: k.GVK, query: query, err: err}
}

// NamePrefix keeps to names that start with prefix.
func (s Search[T]) NamePrefix(prefix string) Search[T] {
	s.prefix, s.isNumbered = prefix, false
	return s
}

// Numbered keeps to names that are prefix and then digits: "data-db-" finds data-db-17 and not data-db-internal-0.
func (s Search[T]) Numbered(prefix string) Search[T] {
	s.prefix, s.isNumbered = prefix, true
	return s
}

// OwnerKind keeps to objects with an owner of a kind of this name, in whichever group.
func (s Search[T]) OwnerKind(kind AnyKind) Search[T] {
	s.ownerKind = kind.gvk().Kind
	return s
}

// Below keeps to objects from which a chain of owner references leads up to owner. It may pass through the kind that
// is searched. A policy that names its fields calls [Setup.NeedOwnerChains].
func (s Search[T]) Below(owner any, follow Follow) Search[T] {
	walk, err := s.ctx.walkFrom(owner, follow)
	s.below, s.above, s.err = walk, "", cmp.Or(s.err, err)
	return s
}

// Above keeps to objects to which a chain of owner references leads up from object, which need not exist any more.
func (s Search[T]) Above(object any, follow Follow) Search[T] {
	walk, err := s.ctx.walkFrom(object, follow)
	s.below, s.above, s.err = "", walk, cmp.Or(s.err, err)
	return s
}

func (ctx *Context) walkFrom(start any, follow Follow) (string, error) {
	object, err := ctx.Original(start)
	if err != nil {
		return "", err
	}
	var metadata rawjson.Builder
	for _, name := range []string{"namespace", "name", "uid", "ownerReferences"} {
		metadata.Add(name, rawjson.At(object.text, "metadata", name))
	}
	identity := "{" + object.GVK().members() + `,"metadata":` + metadata.String() + "}"
	return rawjson.Object("object", identity, "follow", rawjson.Quote(string(follow))), nil
}

// Where keeps to objects that pass all these filters, and any given before.
func (s Search[T]) Where(filters ...Filter) Search[T] {
	s.filters = slices.Concat(s.filters, filters)
	return s
}

// Ascending sorts by the greatest value at these paths: none first, then numbers, then text. Ties, and a search with
// no order, go by namespace and then name.
func (s Search[T]) Ascending(paths ...string) Search[T] {
	s.order = rawjson.Object("paths", rawjson.QuoteAll(paths))
	return s
}

// Descending is the opposite of Ascending, but ties go the same way.
func (s Search[T]) Descending(paths ...string) Search[T] {
	s.order = rawjson.Object("paths", rawjson.QuoteAll(paths), "descending", "true")
	return s
}

// Fields hands over only these fields and the identity of each object.
func (s Search[T]) Fields(paths ...string) Search[T] {
	s.fields = rawjson.QuoteAll(paths)
	return s
}

// Skip starts Keys and All after this many results, which are never fetched.
func (s Search[T]) Skip(count int) Search[T] {
	s.skip = count
	return s
}

func (s Search[T]) ask(name string, more ...string) ([]string, error) {
	if s.err != nil {
		return nil, s.err
	}
	query, filter := s.query.document(), ""
	query.AddText("ownerKind", s.ownerKind)
	if s.prefix != "" || s.isNumbered {
		query.Add("namePrefix", rawjson.Quote(s.prefix))
	}
	query.AddFlag("numbered", s.isNumbered)
	if len(s.filters) > 0 {
		filter = All(s.filters...).text
	}
	document := rawjson.Object(
		"query", query.String(), "filter", filter, "below", s.below, "above", s.above, "order", s.order, "fields", s.fields)
	return s.ctx.ask(name, append([]string{s.kind.document(), document}, more...)...)
}

// Count returns how many objects it finds.
func (s Search[T]) Count() (int, error) {
	documents, err := s.ask("count")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(documents[0])
}

// Sum returns the sum of all values at these paths, each of which must be a number.
func (s Search[T]) Sum(paths ...string) (float64, error) {
	documents, err := s.ask("sum", rawjson.QuoteAll(paths))
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(documents[0], 64)
}

// Keys yields the keys alone. An error is the last thing that it yields.
func (s Search[T]) Keys() iter.Seq2[Key, error] {
	return pages(s, "keys", func(document string) (Key, error) { return readKey(document), nil })
}

// All yields the objects, and holds one page at a time. An error is the last thing that it yields.
func (s Search[T]) All() iter.Seq2[*T, error] {
	if !slices.Contains(s.ctx.searched, s.kind) {
		s.ctx.searched = append(s.ctx.searched, s.kind)
	}
	return pages(s, "objects", func(document string) (*T, error) { return decode[T](&Object{document}) })
}

func pages[T, R any](s Search[T], name string, read func(string) (R, error)) iter.Seq2[R, error] {
	return func(yield func(R, error) bool) {
		for start, limit := s.skip, firstPage; ; limit = min(2*limit, largestPage) {
			page, err := s.ask(name, strconv.Itoa(start), strconv.Itoa(limit))
			if err != nil {
				var none R
				yield(none, err)
			}
			if len(page) == 0 {
				return
			}
			for _, document := range page {
				if result, err := read(document); !yield(result, err) || err != nil {
					return
				}
			}
			start += len(page)
		}
	}
}
