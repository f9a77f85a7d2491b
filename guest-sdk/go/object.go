package trimtab

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"

	"trimtab.dev/sdk/internal/rawjson"
)

// An Object is an object of any kind, kept as JSON text. It never changes: With and its like return another.
//
// A path is dotted, such as "spec.replicas", and does not enter lists. [Path] writes one with odd names.
type Object struct{ text string }

// NewObject returns an object with nothing but its address. An empty namespace or name is left out.
func NewObject(kind AnyKind, key Key) *Object {
	var metadata rawjson.Builder
	metadata.AddText("name", key.Name)
	metadata.AddText("namespace", key.Namespace)
	return &Object{"{" + kind.gvk().members() + `,"metadata":` + metadata.String() + "}"}
}

// ToObject returns a value as a plan would write it. It fills in apiVersion and kind for a type that [NewKind] was
// given. It leaves out the struct fields that are null, and those with omitempty that hold a zero struct, such as an
// unset status, creationTimestamp or targetPort.
func ToObject(value any) (*Object, error) { return toObject(value, nil) }

// Path joins names into a path, and quotes those that need it, such as "example.com/tier".
func Path(names ...string) string { return rawjson.JoinPath(names) }

func readObject(document string) *Object {
	if rawjson.IsNull(document) {
		return nil
	}
	return &Object{document}
}

// MarshalJSON returns its text.
func (o Object) MarshalJSON() ([]byte, error) {
	if o.text == "" {
		return []byte("null"), nil
	}
	return []byte(o.text), nil
}

// UnmarshalJSON takes any JSON object.
func (o *Object) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	if !json.Valid(text) || text[0] != '{' {
		return errors.New("expected a JSON object")
	}
	o.text = string(text)
	return nil
}

// String names it, such as "Pod shop/web-0". It shows no field, since that could be a secret.
func (o *Object) String() string { return o.Target().String() }

// Into decodes the whole object. [Kind.Decode] also lets the SDK find the original again.
func (o *Object) Into(value any) error {
	if err := json.Unmarshal([]byte(o.text), value); err != nil {
		return fmt.Errorf("%s: %w", o, err)
	}
	return nil
}

// Field decodes the value at a path. Where there is none, it leaves into as it is.
func (o *Object) Field(path string, into any) error {
	names, err := rawjson.ParsePath(path)
	if err != nil {
		return err
	}
	if value := rawjson.At(o.text, names...); value != "" {
		if err := json.Unmarshal([]byte(value), into); err != nil {
			return fmt.Errorf("%s: %s: %w", o, path, err)
		}
	}
	return nil
}

// Raw returns the value at a path, or nil where it is absent or null. It panics if the path is malformed.
func (o *Object) Raw(path string) json.RawMessage {
	value := rawjson.At(o.text, mustParsePath(path)...)
	if rawjson.IsNull(value) {
		return nil
	}
	return json.RawMessage(value)
}

// With returns the object with this value at a path. A value that is null in JSON removes the field. It panics if the
// path is malformed, or JSON cannot hold the value.
func (o *Object) With(path string, value any) *Object {
	text, err := encode(value)
	if err != nil {
		panic(fmt.Errorf("%s: %w", path, err))
	}
	if text == "null" {
		text = ""
	}
	return o.with(text, mustParsePath(path)...)
}

func (o *Object) with(value string, names ...string) *Object {
	return &Object{rawjson.Set(o.text, names, value)}
}

// Moved returns the object with a field at another path. One that lacks the field stays as it is.
func (o *Object) Moved(from, to string) *Object {
	value := o.Raw(from)
	if value == nil {
		return o
	}
	return o.With(from, nil).with(string(value), mustParsePath(to)...)
}

func mustParsePath(path string) []string {
	names, err := rawjson.ParsePath(path)
	if err != nil {
		panic(err)
	}
	return names
}

// WithLabel returns the object with one label set.
func (o *Object) WithLabel(name, value string) *Object {
	return o.with(rawjson.Quote(value), "metadata", "labels", name)
}

// WithAnnotation returns the object with one annotation set.
func (o *Object) WithAnnotation(name, value string) *Object {
	return o.with(rawjson.Quote(value), "metadata", "annotations", name)
}

// WithSecret returns a Secret with one entry of its data set.
func (o *Object) WithSecret(name string, value []byte) *Object {
	return o.with(`"`+base64.StdEncoding.EncodeToString(value)+`"`, "data", name)
}

// Secret returns one entry of a Secret's data, decoded.
func (o *Object) Secret(name string) ([]byte, error) {
	entry := rawjson.At(o.text, "data", name)
	if rawjson.IsNull(entry) {
		return nil, fmt.Errorf("%s has no entry %q", o, name)
	}
	value, err := base64.StdEncoding.DecodeString(rawjson.Unquote(entry))
	if err != nil {
		return nil, fmt.Errorf("%s: entry %q: %w", o, name, err)
	}
	return value, nil
}

// GVK returns its apiVersion and kind.
func (o *Object) GVK() GVK { return readGVK(o.text) }

// Key returns its namespace and name.
func (o *Object) Key() Key { return Key{o.Namespace(), o.Name()} }

// Target returns its kind and key.
func (o *Object) Target() Target { return Target{o.GVK(), o.Key()} }

// Name returns its name.
func (o *Object) Name() string { return rawjson.Text(o.text, "metadata", "name") }

// Namespace is empty where it is cluster-scoped.
func (o *Object) Namespace() string { return rawjson.Text(o.text, "metadata", "namespace") }

// UID is empty for an object that the policy built.
func (o *Object) UID() string { return rawjson.Text(o.text, "metadata", "uid") }

// Generation is 0 for kinds that have none.
func (o *Object) Generation() int64 { return rawjson.Int(o.text, "metadata", "generation") }

// IsTerminating reports whether it has a deletionTimestamp.
func (o *Object) IsTerminating() bool {
	return !rawjson.IsNull(rawjson.At(o.text, "metadata", "deletionTimestamp"))
}

// Labels returns a copy of its labels.
func (o *Object) Labels() map[string]string { return o.textMap("labels") }

// Annotations returns a copy of its annotations.
func (o *Object) Annotations() map[string]string { return o.textMap("annotations") }

func (o *Object) textMap(name string) map[string]string {
	texts := map[string]string{}
	for members := rawjson.Members(rawjson.At(o.text, "metadata", name)); members.Next(); {
		texts[members.Name] = rawjson.Unquote(members.Value)
	}
	return texts
}

// Finalizers returns its finalizers.
func (o *Object) Finalizers() []string {
	return rawjson.Texts(rawjson.At(o.text, "metadata", "finalizers"))
}

// Owners returns its owner references, in order.
func (o *Object) Owners() []OwnerReference {
	var owners []OwnerReference
	for items := rawjson.Items(rawjson.At(o.text, "metadata", "ownerReferences")); items.Next(); {
		owners = append(owners, OwnerReference{
			GVK:                readGVK(items.Value),
			Name:               rawjson.Text(items.Value, "name"),
			UID:                rawjson.Text(items.Value, "uid"),
			Controller:         rawjson.At(items.Value, "controller") == "true",
			BlockOwnerDeletion: rawjson.At(items.Value, "blockOwnerDeletion") == "true",
		})
	}
	return owners
}

// Conditions returns its status.conditions.
func (o *Object) Conditions() Conditions {
	var conditions Conditions
	for items := rawjson.Items(rawjson.At(o.text, "status", "conditions")); items.Next(); {
		conditions = append(conditions, readCondition(items.Value))
	}
	return conditions
}
