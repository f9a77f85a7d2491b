package trimtab

import (
	"trimtab.dev/sdk/internal/rawjson"
)

// Operation says what a request to the API server does.
type Operation string

// The operations. A patch and an apply are updates, and the object of a connect holds its options.
const (
	OperationCreate  Operation = "CREATE"
	OperationUpdate  Operation = "UPDATE"
	OperationDelete  Operation = "DELETE"
	OperationConnect Operation = "CONNECT"
)

// UserInfo says who sent a request.
type UserInfo struct {
	Username string              `json:"username"`
	UID      string              `json:"uid"`
	Groups   []string            `json:"groups"`
	Extra    map[string][]string `json:"extra"`
}

// An Admission is a request that waits to be admitted. Its objects are whole, but have no managedFields.
type Admission struct {
	// Target has the kind as the manifest names it. For a subresource the objects may be of another, such as Scale.
	// A mutator sees no name for an object that has only generateName.
	Target
	Subresource string
	Operation   Operation
	User        UserInfo
	// DryRun says that nothing will be stored.
	DryRun bool
	// Object is nil for a delete, and OldObject for a create.
	Object, OldObject *Object
}

func readAdmission(documents []string) Admission {
	user := rawjson.At(documents[0], "user")
	extra := map[string][]string{}
	for members := rawjson.Members(rawjson.At(user, "extra")); members.Next(); {
		extra[members.Name] = rawjson.Texts(members.Value)
	}
	return Admission{
		Target:      readTarget(documents[0]),
		Subresource: rawjson.Text(documents[0], "subresource"),
		Operation:   Operation(rawjson.Text(documents[0], "operation")),
		User: UserInfo{
			Username: rawjson.Text(user, "username"),
			UID:      rawjson.Text(user, "uid"),
			Groups:   rawjson.Texts(rawjson.At(user, "groups")),
			Extra:    extra,
		},
		DryRun:    rawjson.At(documents[0], "dryRun") == "true",
		Object:    readObject(documents[1]),
		OldObject: readObject(documents[2]),
	}
}

// A Ruling is a validator's answer. The zero value allows the request, and a message or a cause denies it.
type Ruling struct {
	Message string
	Causes  []Cause
	// Warnings are shown to the user either way.
	Warnings []string

	isDenied bool
}

// A Cause says what is wrong with one field, such as "spec.replicas".
type Cause struct {
	Field   string `json:"field"`
	Message string `json:"message"`
}

// Deny refuses a request with this message.
func Deny(message string) Ruling { return Ruling{Message: message, isDenied: true} }

// Invalid refuses the request for what is wrong with one field. Several add up.
func (r *Ruling) Invalid(field, message string) { r.Causes = append(r.Causes, Cause{field, message}) }

// Warn shows the user a warning.
func (r *Ruling) Warn(warning string) { r.Warnings = append(r.Warnings, warning) }

// IsAllowed reports whether the request may go on.
func (r Ruling) IsAllowed() bool { return !r.isDenied && r.Message == "" && len(r.Causes) == 0 }

func (r Ruling) document() string {
	denial := ""
	if !r.IsAllowed() {
		causes := make([]string, len(r.Causes))
		for i, cause := range r.Causes {
			causes[i] = rawjson.Object("field", rawjson.Quote(cause.Field), "message", rawjson.Quote(cause.Message))
		}
		denial = rawjson.Object("message", rawjson.Quote(r.Message), "causes", rawjson.List(causes...))
	}
	return rawjson.Object("denial", denial, "warnings", rawjson.QuoteAll(r.Warnings))
}

// A Mutation is a mutator's answer.
type Mutation struct {
	// Object is the request's object as it is to be stored, or nil to leave it alone. An [*Object] is taken whole. Of a
	// typed copy only the changes are taken, so the fields that its type lacks are kept.
	Object   any
	Warnings []string
}
