package trimtab

import (
	"fmt"
	"slices"

	"trimtab.dev/sdk/internal/rawjson"
)

// A Role is a part that a manifest gives to a policy.
type Role string

// The roles, each of which is played through the interface of its name.
const (
	RolePredicate  Role = "predicate"
	RoleMapper     Role = "mapper"
	RoleReconciler Role = "reconciler"
	RoleValidator  Role = "validator"
	RoleMutator    Role = "mutator"
	RoleConverter  Role = "converter"
)

// Wiring says how the manifest wires a policy.
type Wiring struct {
	Roles []Role
	// For is zero in a controller without `for`.
	For GVK
	// Shown has the kinds whose events the policy gets, and Filtered those of them for which it is a predicate.
	Shown, Filtered []GVK
	// Watched has the kinds under `for` and `watches`.
	Watched []GVK
	// Readable has every kind that it may read, and Uncached those of them that it may get but not list.
	Readable, Uncached []GVK
	// Namespaces has the bounds of each readable kind that the manifest bounds.
	Namespaces map[GVK][]string
}

func readWiring(context string) Wiring {
	kinds := func(name string) (kinds []GVK) {
		for items := rawjson.Items(rawjson.At(context, name)); items.Next(); {
			kinds = append(kinds, readGVK(items.Value))
		}
		return kinds
	}
	wiring := Wiring{
		For:        readGVK(rawjson.At(context, "for")),
		Shown:      kinds("shown"),
		Filtered:   kinds("filtered"),
		Watched:    kinds("watched"),
		Readable:   kinds("readable"),
		Uncached:   kinds("uncached"),
		Namespaces: map[GVK][]string{},
	}
	for _, role := range rawjson.Texts(rawjson.At(context, "roles")) {
		wiring.Roles = append(wiring.Roles, Role(role))
	}
	for items := rawjson.Items(rawjson.At(context, "readable")); items.Next(); {
		if namespaces := rawjson.Texts(rawjson.At(items.Value, "namespaces")); namespaces != nil {
			wiring.Namespaces[readGVK(items.Value)] = namespaces
		}
	}
	return wiring
}

// A Verb is a kind of write, as a manifest's `writes` names it.
type Verb string

// The verbs. VerbStatus covers conditions, and VerbOwn is for changing owner references.
const (
	VerbApply      Verb = "apply"
	VerbCreate     Verb = "create"
	VerbPatch      Verb = "patch"
	VerbDelete     Verb = "delete"
	VerbEvict      Verb = "evict"
	VerbStatus     Verb = "status"
	VerbScale      Verb = "scale"
	VerbFinalizers Verb = "finalizers"
	VerbOwn        Verb = "own"
)

// Setup is where a policy says what it needs. A manifest that does not grant that is refused on load. By default a
// policy is handed whole objects, and asks for no verb.
type Setup struct {
	Wiring

	needs                    []*need
	ownerChains, nothingElse bool
	metrics                  []string
	crds                     []CRD
}

type need struct {
	kind                        GVK
	fields                      []string
	hasFields, isWhole, changes bool
	verbs                       []Verb
}

func (s *Setup) need(kind AnyKind) *need {
	i := slices.IndexFunc(s.needs, func(n *need) bool { return n.kind == kind.gvk() })
	if i < 0 {
		i, s.needs = len(s.needs), append(s.needs, &need{kind: kind.gvk()})
	}
	return s.needs[i]
}

// NeedFields asks for only these fields of a kind, added to any named before, and for its identity: apiVersion, kind,
// name, namespace, UID and deletionTimestamp. "[]" enters each item of a list.
//
// That shrinks the host's cache. A field that is left out is absent, and its changes wake nothing.
func (s *Setup) NeedFields(kind AnyKind, paths ...string) {
	n := s.need(kind)
	n.fields, n.hasFields = append(n.fields, paths...), true
}

// NeedWhole asks for whole objects of these kinds, whatever else is said.
func (s *Setup) NeedWhole(kinds ...AnyKind) {
	for _, kind := range kinds {
		s.need(kind).isWhole = true
	}
}

// NeedVerbs asks for these writes to a kind.
func (s *Setup) NeedVerbs(kind AnyKind, verbs ...Verb) {
	n := s.need(kind)
	n.verbs = append(n.verbs, verbs...)
}

// NeedChanges asks for the events of a kind, for [Context.Changes]. It must be watched, and cannot be Secret.
func (s *Setup) NeedChanges(kind AnyKind) { s.need(kind).changes = true }

// NeedOwnerChains asks for the owner references of every readable kind, which walks follow.
func (s *Setup) NeedOwnerChains() { s.ownerChains = true }

// NeedNothingElse asks for only the identity of each readable kind that is needed neither whole nor in fields.
func (s *Setup) NeedNothingElse() { s.nothingElse = true }

// DeclareMetrics names the counters and gauges that the reconciler's plans may use.
func (s *Setup) DeclareMetrics(metrics ...Metric) {
	for _, metric := range metrics {
		s.metrics = append(s.metrics, metric.declaration())
	}
}

// DeclareCRD names a kind that the policy owns, which `trimtab crd` prints.
func (s *Setup) DeclareCRD(crd CRD) { s.crds = append(s.crds, crd) }

// answer returns the answer to `configure`.
func (s *Setup) answer() (string, error) {
	if s.nothingElse {
		for _, kind := range s.Readable {
			s.need(kind)
		}
	}
	needs := make([]string, len(s.needs))
	for i, n := range s.needs {
		var document rawjson.Builder
		document.Add("apiVersion", rawjson.Quote(n.kind.APIVersion))
		document.Add("kind", rawjson.Quote(n.kind.Kind))
		if !n.isWhole && (n.hasFields || s.nothingElse) {
			fields := n.fields
			if s.ownerChains {
				fields = append(fields, "metadata.ownerReferences")
			}
			document.Add("fields", rawjson.QuoteAll(fields))
		}
		document.AddFlag("changes", n.changes)
		document.Add("verbs", rawjson.QuoteAll(n.verbs))
		needs[i] = document.String()
	}
	var answer rawjson.Builder
	answer.Add("needs", rawjson.List(needs...))
	if len(s.metrics) > 0 {
		answer.Add("metrics", rawjson.List(s.metrics...))
	}
	if len(s.crds) > 0 {
		crds, err := marshal(s.crds)
		if err != nil {
			return "", fmt.Errorf("the CRDs: %w", err)
		}
		answer.Add("crds", crds)
	}
	return answer.String(), nil
}

// A CRD declares a custom kind. One that controller-gen wrote needs no declaration: keep it in the project's crds/.
type CRD struct {
	// Scope is "Namespaced", which is the default, or "Cluster".
	Scope    string       `json:"scope,omitempty"`
	Names    CRDNames     `json:"names,omitzero"`
	Versions []CRDVersion `json:"versions"`
}

// CRDNames are optional.
type CRDNames struct {
	Plural     string   `json:"plural,omitempty"`
	ShortNames []string `json:"shortNames,omitempty"`
	Categories []string `json:"categories,omitempty"`
}

// A CRDVersion is one version of a kind. Each field of the type any takes whatever marshals as it does in a CRD.
type CRDVersion struct {
	GVK
	// Schema is the JSON Schema (2020-12) of a whole object.
	Schema any `json:"schema"`
	// Storage must be set on one version.
	Storage bool `json:"storage,omitempty"`
	// Served is true by default.
	Served                   *bool  `json:"served,omitempty"`
	DeprecationWarning       string `json:"deprecationWarning,omitempty"`
	Subresources             any    `json:"subresources,omitempty"`
	AdditionalPrinterColumns any    `json:"additionalPrinterColumns,omitempty"`
	SelectableFields         any    `json:"selectableFields,omitempty"`
}
