package trimtab

import "time"

// ObjectMeta is the metadata of a type that does without k8s.io/apimachinery. Embed it with the tag `json:"metadata"`.
type ObjectMeta struct {
	Name              string            `json:"name,omitempty"`
	GenerateName      string            `json:"generateName,omitempty"`
	Namespace         string            `json:"namespace,omitempty"`
	UID               string            `json:"uid,omitempty"`
	Generation        int64             `json:"generation,omitempty"`
	CreationTimestamp time.Time         `json:"creationTimestamp,omitzero"`
	DeletionTimestamp *time.Time        `json:"deletionTimestamp,omitempty"`
	Labels            map[string]string `json:"labels,omitempty"`
	Annotations       map[string]string `json:"annotations,omitempty"`
	OwnerReferences   []OwnerReference  `json:"ownerReferences,omitempty"`
	Finalizers        []string          `json:"finalizers,omitempty"`
}

// GetName returns the name, as metav1.Object does.
func (m *ObjectMeta) GetName() string { return m.Name }

// GetNamespace returns the namespace, as metav1.Object does.
func (m *ObjectMeta) GetNamespace() string { return m.Namespace }

// Named is any object that embeds [ObjectMeta] or metav1.ObjectMeta.
type Named interface {
	GetName() string
	GetNamespace() string
}

// KeyOf returns an object's namespace and name.
func KeyOf(object Named) Key { return Key{object.GetNamespace(), object.GetName()} }

// An OwnerReference is one entry of metadata.ownerReferences.
type OwnerReference struct {
	GVK
	Name               string `json:"name"`
	UID                string `json:"uid"`
	Controller         bool   `json:"controller,omitempty"`
	BlockOwnerDeletion bool   `json:"blockOwnerDeletion,omitempty"`
}

func (r OwnerReference) String() string { return r.Kind + " " + r.Name }
