// Package trimtab is the SDK for policies in Go. A policy is a pure function: it reads through a [Context], and returns
// a [Plan] that the host checks whole and then applies.
//
// A policy is a struct of settings with a Setup method, and one method for each of its roles: [Predicate], [Mapper],
// [Reconciler], [Validator], [Mutator] and [Converter]. It is registered in init, since the host never runs main:
//
//	func init() { trimtab.Register(&Stamp{}) }
//	func main() {}
//
// Build it with
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared
//
// and test it with package [trimtab.dev/sdk/fake].
//
// # Objects
//
// A parameter of the type any that stands for an object takes an [*Object], a value of a type that [NewKind] was given,
// or anything else whose JSON has apiVersion and kind. One that is called target also takes a [Target].
package trimtab
