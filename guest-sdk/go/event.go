package trimtab

import (
	"slices"

	"trimtab.dev/sdk/internal/rawjson"
)

// An Event is a change to one object. A namesake with a new UID is a deletion and then a creation.
type Event struct {
	Target
	// Before is nil if the object was created, or was there at start.
	Before *Object
	// After is nil if it was deleted, or left the source's selector.
	After *Object
}

func readEvent(documents []string) Event {
	return Event{readTarget(documents[0]), readObject(documents[1]), readObject(documents[2])}
}

// IsUpdate reports whether it has both states.
func (e Event) IsUpdate() bool { return e.Before != nil && e.After != nil }

// Objects returns each state that there is. A mapper answers for all of them.
func (e Event) Objects() []*Object {
	return slices.DeleteFunc([]*Object{e.Before, e.After}, func(object *Object) bool { return object == nil })
}

// Changed reports whether the value at a path differs. A creation or a deletion changes every field that the object
// has. It panics if the path is malformed.
func (e Event) Changed(path string) bool {
	names := mustParsePath(path)
	return !rawjson.Equal(rawjson.At(textOf(e.Before), names...), rawjson.At(textOf(e.After), names...))
}

// FirstChange returns the path of the first field that differs outside the ignored paths, or "". It panics if a path
// is malformed.
func (e Event) FirstChange(ignored ...string) string {
	paths := make([][]string, len(ignored))
	for i, path := range ignored {
		paths[i] = mustParsePath(path)
	}
	names, _ := firstChange(textOf(e.Before), textOf(e.After), paths)
	return rawjson.JoinPath(names)
}

func textOf(object *Object) string {
	if object == nil {
		return "{}"
	}
	return object.text
}

func firstChange(before, after string, ignored [][]string) (names []string, found bool) {
	if before == after || slices.ContainsFunc(ignored, func(path []string) bool { return len(path) == 0 }) {
		return nil, false
	}
	// The parent of an ignored field may come and go with it.
	isObject := func(value string) bool { return rawjson.IsObject(value) || value == "" && len(ignored) > 0 }
	if !isObject(before) || !isObject(after) {
		return nil, !rawjson.Equal(before, after)
	}
	was, now := rawjson.Index(before), rawjson.Index(after)
	for _, side := range []string{before, after} {
		for members := rawjson.Members(side); members.Next(); {
			var below [][]string
			for _, path := range ignored {
				if path[0] == members.Name {
					below = append(below, path[1:])
				}
			}
			if names, found := firstChange(was[members.Name], now[members.Name], below); found {
				return append([]string{members.Name}, names...), true
			}
			delete(was, members.Name)
			delete(now, members.Name)
		}
	}
	return nil, false
}

// A Verdict is a predicate's answer.
type Verdict struct {
	Keep bool
	// Reason is what `trimtab explain` shows.
	Reason string
}

// Keep passes the event on.
func Keep(reason string) Verdict { return Verdict{true, reason} }

// Drop ends the event here.
func Drop(reason string) Verdict { return Verdict{false, reason} }
