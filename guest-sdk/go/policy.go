package trimtab

// A Policy is a pointer to a struct of settings, into which the manifest's `config` is decoded. A key that the struct
// lacks refuses the manifest. It also implements the interface of each of its roles.
//
// Each call starts from the state that Setup left, so nothing that a call changes reaches the next.
type Policy interface {
	// Setup checks the settings, and says what the policy needs. An error refuses the manifest. It has no clock and no
	// randomness.
	Setup(s *Setup) error
}

// A Predicate decides which events matter. An error keeps the event.
type Predicate interface {
	Filter(ctx *Context, event Event) (Verdict, error)
}

// A Mapper turns an event into the keys to reconcile, for both states of the object. The host removes duplicates, and
// tries an error again.
type Mapper interface {
	Map(ctx *Context, event Event) ([]Key, error)
}

// A Reconciler states what should be true. With an error, the plan is ignored and the key is tried again, unless it is
// a [TerminalError]. [Plan.Retry] writes first.
type Reconciler interface {
	Reconcile(ctx *Context, req Request) (*Plan, error)
}

// A Request names what to reconcile.
type Request struct {
	Key
	// Object is nil once it is gone, and in a controller without `for`. [Kind.Get] returns the same, typed.
	Object *Object
}

// A Validator allows or denies a request. After an error, the manifest's failurePolicy decides.
type Validator interface {
	Validate(ctx *Context, req Admission) (Ruling, error)
}

// A Mutator changes an object before it is stored. It may be handed its own result, and must then change nothing.
// After an error, the manifest's failurePolicy decides.
type Mutator interface {
	Mutate(ctx *Context, req Admission) (Mutation, error)
}

// A Converter returns the whole object in another version, which is never its own. It may read nothing, and the object
// may have no spec. The host sets apiVersion, and of metadata takes only the labels and annotations.
type Converter interface {
	Convert(ctx *Context, object *Object, apiVersion string) (any, error)
}

var registered []Policy

// Register names the module's one policy. Call it from init. What the struct holds are the defaults of its settings.
func Register(policy Policy) { registered = append(registered, policy) }
