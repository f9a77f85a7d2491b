package trimtab

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A LabelSelector has the form of metav1.LabelSelector, and is a [ListOption]. The empty one matches everything.
type LabelSelector struct {
	MatchLabels      map[string]string  `json:"matchLabels,omitempty"`
	MatchExpressions []LabelRequirement `json:"matchExpressions,omitempty"`
}

// A LabelRequirement is one test of a label. Its operator is In, NotIn, Exists or DoesNotExist.
type LabelRequirement struct {
	Key      string   `json:"key"`
	Operator string   `json:"operator"`
	Values   []string `json:"values,omitempty"`
}

// Matches reports whether these labels satisfy it. The error describes a malformed selector.
func (s LabelSelector) Matches(labels map[string]string) (bool, error) {
	matches := true
	for _, r := range s.requirements() {
		if _, err := r.term(); err != nil {
			return false, err
		}
		value, found := labels[r.Key]
		isMet := found && (len(r.Values) == 0 || slices.Contains(r.Values, value))
		matches = matches && isMet == (r.Operator == "In" || r.Operator == "Exists")
	}
	return matches, nil
}

func (s LabelSelector) narrow(_ *Context, q *query) error {
	for _, r := range s.requirements() {
		term, err := r.term()
		if err != nil {
			return err
		}
		q.labels = append(q.labels, term)
	}
	return nil
}

func (s LabelSelector) requirements() []LabelRequirement {
	var all []LabelRequirement
	for _, key := range slices.Sorted(maps.Keys(s.MatchLabels)) {
		all = append(all, LabelRequirement{key, "In", []string{s.MatchLabels[key]}})
	}
	return append(all, s.MatchExpressions...)
}

// term refuses text that would read as more of a selector. The host checks the rest.
func (r LabelRequirement) term() (string, error) {
	if r.Key == "" || !hasOnly(r.Key, "-_./") {
		return "", fmt.Errorf("%q is not a label name", r.Key)
	}
	for _, value := range r.Values {
		if !hasOnly(value, "-_.") {
			return "", fmt.Errorf("%q is not a label value", value)
		}
	}
	switch count := len(r.Values); {
	case r.Operator == "In" && count == 1:
		return r.Key + "=" + r.Values[0], nil
	case (r.Operator == "In" || r.Operator == "NotIn") && count > 0:
		return r.Key + " " + strings.ToLower(r.Operator) + " (" + strings.Join(r.Values, ",") + ")", nil
	case r.Operator == "Exists" && count == 0:
		return r.Key, nil
	case r.Operator == "DoesNotExist" && count == 0:
		return "!" + r.Key, nil
	}
	return "", fmt.Errorf("the test of %s must be In or NotIn with values, or Exists or DoesNotExist with none", r.Key)
}

func hasOnly(text, punctuation string) bool {
	for i := range len(text) {
		if !isAlphanumeric(text[i]) && strings.IndexByte(punctuation, text[i]) < 0 {
			return false
		}
	}
	return true
}
