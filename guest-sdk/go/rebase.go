package trimtab

// A type may lack fields that the object has, such as those of a newer Kubernetes. To write back a typed copy would
// remove them. So the copy is compared with a fresh copy of the original, and only what differs is carried over.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"

	"trimtab.dev/sdk/internal/rawjson"
)

// throughType returns what is left of the text after a trip through the type of like.
func throughType(text string, like any, encode func(any) (string, error)) (string, error) {
	fresh := reflect.New(reflect.TypeOf(like)).Interface()
	if err := json.Unmarshal([]byte(text), fresh); err != nil {
		return "", err
	}
	return encode(fresh)
}

// withChanges returns the original with the changes that were made to a typed copy of it.
func withChanges(original *Object, changed any) (*Object, error) {
	if object, isObject := changed.(*Object); isObject {
		return ToObject(object)
	}
	// Zero structs stay in both, so that one whose last known field was cleared does not look removed.
	after, err := marshal(changed)
	if err != nil {
		return nil, err
	}
	if !rawjson.IsObject(after) {
		return nil, fmt.Errorf("a %T is nil, or not an object", changed)
	}
	before, err := throughType(original.text, changed, marshal)
	if err != nil {
		return nil, err
	}
	return &Object{rebase(original.text, before, after)}, nil
}

// rebase makes in original the changes that lead from before to after.
func rebase(original, before, after string) string {
	switch {
	case before == after:
		return original
	case after == "null":
		return ""
	case rawjson.IsObject(after):
		return rebaseMembers(original, before, after)
	case rawjson.IsList(original) && rawjson.IsList(after):
		return rebaseItems(original, before, after)
	}
	return after
}

func rebaseMembers(original, before, after string) string {
	was, now := rawjson.Index(before), rawjson.Index(after)
	var object rawjson.Builder
	for members := rawjson.Members(original); members.Next(); {
		object.Add(members.Name, rebase(members.Value, was[members.Name], now[members.Name]))
		delete(now, members.Name)
	}
	for members := rawjson.Members(after); members.Next(); {
		if _, isNew := now[members.Name]; isNew {
			object.Add(members.Name, rebase("", was[members.Name], members.Value))
		}
	}
	return object.String()
}

// rebaseItems takes an item for an earlier one if it is the same, has the same name, or has none and the same place.
func rebaseItems(original, before, after string) string {
	originals, was, now := rawjson.Split(original), rawjson.Split(before), rawjson.Split(after)
	if len(originals) != len(was) {
		return after
	}
	isTaken, isPaired := make([]bool, len(was)), make([]bool, len(now))
	pair := func(matches func(i, j int) bool) {
		for i := range now {
			for step := 0; step < len(was) && !isPaired[i]; step++ {
				if j := (i + step) % len(was); !isTaken[j] && matches(i, j) {
					now[i] = cmp.Or(rebase(originals[j], was[j], now[i]), "null")
					isTaken[j], isPaired[i] = true, true
				}
			}
		}
	}
	pair(func(i, j int) bool { return now[i] == was[j] })
	pair(func(i, j int) bool {
		name := rawjson.At(now[i], "name")
		return name == rawjson.At(was[j], "name") && (name != "" || i == j && len(now) == len(was))
	})
	return rawjson.List(now...)
}
