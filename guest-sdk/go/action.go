package trimtab

import (
	"encoding/json"
	"strconv"

	"trimtab.dev/sdk/internal/rawjson"
)

// RequireUnchanged ends the plan, and reconciles again, unless a live read shows the same UID, generation and deletion
// state. It narrows a race; it is no lock.
func (p *Plan) RequireUnchanged(target any) *Plan {
	return p.add("requireUnchanged", rawjson.Object("target", p.target(target)))
}

// Apply is a server-side apply of every field that the object has, as [ToObject] writes it. It takes over fields that
// another manager set, which is how drift is repaired. Where the cache has no such object, it only creates.
func (p *Plan) Apply(object any, options ...ApplyOption) *Plan {
	var o writeOptions
	for _, option := range options {
		option.toApply(&o)
	}
	text := p.object(object, o)
	if text == "" {
		return p
	}
	var apply rawjson.Builder
	apply.Add("object", text)
	apply.Add("force", strconv.FormatBool(!o.withoutForce))
	apply.AddText("subresource", o.subresource)
	apply.AddText("manager", o.manager)
	return p.add("apply", apply.String())
}

// Create is for an object with generateName, and for what is written once, such as a password.
func (p *Plan) Create(object any, options ...CreateOption) *Plan {
	var o writeOptions
	for _, option := range options {
		option.toCreate(&o)
	}
	text := p.object(object, o)
	if text == "" {
		return p
	}
	return p.add("create", rawjson.Object("object", text))
}

// object returns "" where there is nothing to write.
func (p *Plan) object(value any, o writeOptions) string {
	object, err := toObject(value, p.ctx.readAs(value))
	if !p.ok(err) {
		return ""
	}
	if o.controller == nil {
		return object.text
	}
	owner, err := p.ctx.Original(o.controller.owner)
	if !p.ok(err) {
		return ""
	}
	owned, err := p.ctx.ask("owned", owner.text, object.text)
	if !p.ok(err) || len(owned) == 0 {
		return ""
	}
	return owned[0]
}

// Patch sends a merge patch, unless an option names another format. The body is anything that marshals to JSON, or
// JSON text in a []byte. Its nulls are kept, and remove fields.
func (p *Plan) Patch(target, body any, options ...PatchOption) *Plan {
	var o writeOptions
	for _, option := range options {
		option.toPatch(&o)
	}
	if text, isText := body.([]byte); isText {
		body = json.RawMessage(text)
	}
	text, err := marshal(body)
	p.ok(err)
	var patch rawjson.Builder
	patch.Add("target", p.target(target))
	patch.Add("body", text)
	patch.AddText("format", o.format)
	patch.AddText("subresource", o.subresource)
	patch.AddFlag("ifUnchanged", o.ifUnchanged)
	return p.add("patch", patch.String())
}

// Annotate sets one annotation.
func (p *Plan) Annotate(target any, name, value string) *Plan {
	return p.annotate(target, name, rawjson.Quote(value))
}

// RemoveAnnotation removes one annotation.
func (p *Plan) RemoveAnnotation(target any, name string) *Plan {
	return p.annotate(target, name, "null")
}

func (p *Plan) annotate(target any, name, value string) *Plan {
	return p.Patch(target, []byte(rawjson.Set("", []string{"metadata", "annotations", name}, value)))
}

// Delete deletes the target, and its dependents in the background unless an option says otherwise.
func (p *Plan) Delete(target any, options ...DeleteOption) *Plan {
	var o writeOptions
	for _, option := range options {
		option.toDelete(&o)
	}
	var deletion rawjson.Builder
	deletion.Add("target", p.target(target))
	deletion.AddText("propagation", o.propagation)
	deletion.Add("graceSeconds", o.graceSeconds)
	deletion.AddFlag("ifUnchanged", o.ifUnchanged)
	return p.add("delete", deletion.String())
}

// Evict deletes a Pod within its disruption budget.
func (p *Plan) Evict(pod any) *Plan { return p.add("evict", rawjson.Object("target", p.target(pod))) }

// Event records a Normal Kubernetes Event. Repeats are merged and rate-limited.
func (p *Plan) Event(target any, reason, message string) *Plan {
	return p.notify(target, false, reason, message)
}

// Warning records a Warning Kubernetes Event.
func (p *Plan) Warning(target any, reason, message string) *Plan {
	return p.notify(target, true, reason, message)
}

func (p *Plan) notify(target any, isWarning bool, reason, message string) *Plan {
	return p.add("notify", rawjson.Object("target", p.target(target), "warning", strconv.FormatBool(isWarning),
		"reason", rawjson.Quote(reason), "message", rawjson.Quote(message)))
}
