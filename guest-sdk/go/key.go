package trimtab

import (
	"strings"

	"trimtab.dev/sdk/internal/rawjson"
)

// A Key is a unit of work, and an object's address within its kind. A types.NamespacedName converts to it.
type Key struct {
	// Namespace is empty, or ignored, where the kind is cluster-scoped.
	Namespace string
	Name      string
}

// ParseKey reads "namespace/name" or "name". For a name that a user wrote, use [Key.Sibling].
func ParseKey(text string) Key {
	if namespace, name, found := strings.Cut(text, "/"); found {
		return Key{namespace, name}
	}
	return Key{Name: text}
}

// Sibling returns another name in this namespace. A slash in the name cannot leave it.
func (k Key) Sibling(name string) Key { return Key{k.Namespace, name} }

func (k Key) String() string {
	if k.Namespace == "" {
		return k.Name
	}
	return k.Namespace + "/" + k.Name
}

func (k Key) document() string {
	switch {
	case strings.Contains(k.Namespace, "/"):
		return rawjson.Object("namespace", rawjson.Quote(k.Namespace), "name", rawjson.Quote(k.Name))
	case k.Namespace == "" && strings.Contains(k.Name, "/"):
		return rawjson.Quote("/" + k.Name)
	}
	return rawjson.Quote(k.String())
}

func readKey(document string) Key {
	if rawjson.IsObject(document) {
		return Key{rawjson.Text(document, "namespace"), rawjson.Text(document, "name")}
	}
	return ParseKey(rawjson.Unquote(document))
}

// A GVK is a kind as a manifest names it, such as "apps/v1" and "Deployment".
type GVK struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// AnyKind is a [GVK] or a [Kind] of any type.
type AnyKind interface{ gvk() GVK }

func (k GVK) gvk() GVK { return k }

// Group returns the API group, such as "apps". That of the core group is empty.
func (k GVK) Group() string { return k.APIVersion[:max(0, strings.LastIndexByte(k.APIVersion, '/'))] }

// Target returns the address of the object of this kind that has this key.
func (k GVK) Target(key Key) Target { return Target{k, key} }

func (k GVK) String() string { return k.APIVersion + " " + k.Kind }

func (k GVK) members() string {
	return `"apiVersion":` + rawjson.Quote(k.APIVersion) + `,"kind":` + rawjson.Quote(k.Kind)
}

func (k GVK) document() string { return "{" + k.members() + "}" }

func readGVK(document string) GVK {
	return GVK{rawjson.Text(document, "apiVersion"), rawjson.Text(document, "kind")}
}

// A Target is the address of an object. A plan may name only one that its call was handed or read, or that an earlier
// action wrote. The write is bound to that object's UID.
type Target struct {
	GVK
	Key
}

func (t Target) String() string { return t.Kind + " " + t.Key.String() }

func (t Target) document() string { return "{" + t.members() + `,"key":` + t.Key.document() + "}" }

func readTarget(document string) Target {
	return Target{readGVK(document), readKey(rawjson.At(document, "key"))}
}
