package trimtab

import (
	"fmt"
	"reflect"
	"strconv"

	"trimtab.dev/sdk/internal/rawjson"
)

// SetStatus replaces members of the object's status, and leaves the others. The policy must be handed those members.
//
// A map names the members, and nil removes one. A struct, such as the object's own Status, stands for all of its
// fields: those that differ from what was read are written, and one that omitempty leaves out is removed. But a struct
// with no conditions removes none, since [Plan.SetCondition] keeps those.
func (p *Plan) SetStatus(object, status any, options ...StatusOption) *Plan {
	var o writeOptions
	for _, option := range options {
		option.toStatus(&o)
	}
	original, err := p.ctx.Original(object)
	if !p.ok(err) {
		return p
	}
	members, err := statusMembers(rawjson.At(original.text, "status"), status)
	if !p.ok(err) || members == "{}" {
		return p
	}
	if actions, err := p.ctx.ask("status", original.text, members, strconv.FormatBool(o.ifUnchanged)); p.ok(err) {
		p.actions = append(p.actions, actions...)
	}
	return p
}

func statusMembers(stored string, status any) (string, error) {
	wanted, err := encode(status)
	if err != nil {
		return "", err
	}
	if !rawjson.IsObject(wanted) {
		return "", fmt.Errorf("a status must be a struct or a map, and this %T is nil or neither", status)
	}
	value := reflect.Indirect(reflect.ValueOf(status))
	shape := shapeOf(value.Type())
	if shape.fields == nil || !rawjson.IsObject(stored) {
		return wanted, nil
	}
	// An unchanged member is left out, or a stale copy would undo what an earlier action of the plan wrote to it.
	read, err := throughType(stored, status, encode)
	if err != nil {
		// What is stored does not fit the type, so all of it is replaced.
		read = "{}"
	}
	var members rawjson.Builder
	for member := rawjson.Members(wanted); member.Next(); {
		isStored := rawjson.At(stored, member.Name) != ""
		if !isStored || member.Value != rawjson.At(read, member.Name) {
			members.Add(member.Name, member.Value)
		}
	}
	for member := rawjson.Members(stored); member.Next(); {
		_, isField := shape.fields[member.Name]
		if isField && member.Name != "conditions" && rawjson.At(wanted, member.Name) == "" {
			members.Add(member.Name, "null")
		}
	}
	return members.String(), nil
}
