package trimtab

import (
	"cmp"
	"time"

	"trimtab.dev/sdk/internal/rawjson"
)

// ConditionStatus says whether a condition holds.
type ConditionStatus string

// The statuses of a condition.
const (
	ConditionTrue    ConditionStatus = "True"
	ConditionFalse   ConditionStatus = "False"
	ConditionUnknown ConditionStatus = "Unknown"
)

// StatusOf returns ConditionTrue or ConditionFalse.
func StatusOf(holds bool) ConditionStatus {
	if holds {
		return ConditionTrue
	}
	return ConditionFalse
}

// A Condition is one entry of status.conditions.
type Condition struct {
	Type   string          `json:"type"`
	Status ConditionStatus `json:"status"`
	// Reason is one word in CamelCase.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// The host keeps these two, and a plan ignores them.
	ObservedGeneration int64     `json:"observedGeneration,omitempty"`
	LastTransitionTime time.Time `json:"lastTransitionTime,omitzero"`
}

// Conditions is an object's status.conditions.
type Conditions []Condition

// Find returns the condition of this type, or nil.
func (conditions Conditions) Find(conditionType string) *Condition {
	for i := range conditions {
		if conditions[i].Type == conditionType {
			return &conditions[i]
		}
	}
	return nil
}

// IsTrue reports whether the condition of this type is there and True.
func (conditions Conditions) IsTrue(conditionType string) bool {
	condition := conditions.Find(conditionType)
	return condition != nil && condition.Status == ConditionTrue
}

func (c Condition) members() string {
	return `"type":` + rawjson.Quote(c.Type) + `,"status":` + rawjson.Quote(string(c.Status)) +
		`,"reason":` + rawjson.Quote(c.Reason) + `,"message":` + rawjson.Quote(c.Message)
}

func (c Condition) document() string { return "{" + c.members() + "}" }

func readCondition(document string) Condition {
	since, _ := time.Parse(time.RFC3339, rawjson.Text(document, "lastTransitionTime")) // It may have none.
	return Condition{
		Type:               rawjson.Text(document, "type"),
		Status:             cmp.Or(ConditionStatus(rawjson.Text(document, "status")), ConditionUnknown),
		Reason:             rawjson.Text(document, "reason"),
		Message:            rawjson.Text(document, "message"),
		ObservedGeneration: rawjson.Int(document, "observedGeneration"),
		LastTransitionTime: since,
	}
}

// ValidCondition makes the reason and the message fit the schema of metav1.Condition. Use it on any text that the
// policy did not write itself: the API server refuses the whole condition otherwise, and the old one stays.
func (ctx *Context) ValidCondition(condition Condition) Condition {
	return readCondition(ctx.must("validCondition", condition.document())[0])
}

// SetCondition changes this condition of the target, and no other.
func (p *Plan) SetCondition(target any, condition Condition) *Plan {
	return p.add("setCondition", `{"target":`+p.target(target)+","+condition.members()+"}")
}

// SetConditionOrRefusal sets the condition if every write so far succeeds. Once one has been refused, it sets it False
// instead, with the reason WriteRefused and the server's words, until they all succeed. Call it last.
func (p *Plan) SetConditionOrRefusal(target any, condition Condition) *Plan {
	return p.rewrite("conditionOrRefusal", p.target(target), condition.document())
}
