// Package bridge lets the fake run a policy exactly as the host does, without adding to the SDK's public names.
package bridge

// Call is the form of both `ask` and `dispatch`: a name and JSON documents in, and JSON documents out.
type Call func(name string, arguments ...string) ([]string, error)

// Package trimtab sets these.
var (
	// Configure sets up a policy whose settings are already in it, and returns the answer to `configure`.
	Configure func(policy any, context string, ask Call) (answer string, dispatch Call, err error)
	// NewContext returns a *trimtab.Context.
	NewContext func(ask Call) any
	// Finish returns the documents of a *trimtab.Plan.
	Finish func(plan any) ([]string, error)
)
