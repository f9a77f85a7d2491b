package trimtab

import (
	"slices"
	"time"

	"trimtab.dev/sdk/internal/rawjson"
)

// Call starts an HTTP request, unless the same one is pending under this id. The key is reconciled again when it ends,
// and [Context.Progress] then has the answer. Delivery is at least once; [Calls] keeps the record.
func (p *Plan) Call(id string, request HTTPRequest) *Plan {
	return p.add("call", rawjson.Object("id", rawjson.Quote(id), "request", request.document()))
}

// An Exec is a command that the host runs in a container. No shell reads it.
type Exec struct {
	// Pod is one that this call read.
	Pod       Key
	Container string
	// Command is the program and its arguments.
	Command []string
	// Timeout is 30 seconds by default, and at most a day.
	Timeout time.Duration
}

// String leaves out the arguments, which can hold credentials.
func (e Exec) String() string {
	program := ""
	if len(e.Command) > 0 {
		program = e.Command[0]
	}
	return program + " in " + e.Container + " of " + e.Pod.String()
}

// Exec starts a command, and is in all else like [Plan.Call].
func (p *Plan) Exec(id string, exec Exec) *Plan {
	request := rawjson.Object("pod", exec.Pod.document(), "container", rawjson.Quote(exec.Container),
		"command", rawjson.QuoteAll(exec.Command), "timeoutMs", timeoutMs(exec.Timeout))
	return p.add("exec", rawjson.Object("id", rawjson.Quote(id), "request", request))
}

// Forget cancels the call or command of this id, and drops its result.
func (p *Plan) Forget(id string) *Plan {
	return p.add("forget", rawjson.Object("id", rawjson.Quote(id)))
}

// ForgetAll cancels every call and command of this key, and drops their results.
func (p *Plan) ForgetAll() *Plan {
	for _, id := range p.ctx.CallIDs() {
		p.Forget(id)
	}
	return p
}

// An Output is what a command left behind.
type Output struct {
	ExitCode       int
	Stdout, Stderr []byte
	// Truncated says that a stream was cut at the host's limit.
	Truncated bool
}

// Progress says how far a call or a command has come. At most one field is set, and none if it was not sent. A result
// stays until its id is called again or forgotten, or the host restarts.
type Progress struct {
	// Pending is true while it is under way, or waits its turn.
	Pending bool
	// Response is the peer's answer, with any status.
	Response *HTTPResponse
	// Output is that of a command that has exited, with any code.
	Output *Output
	// Err says why no answer came. The peer may have acted all the same.
	Err error
}

// IsUnsent reports whether the host knows of no call with this id.
func (p Progress) IsUnsent() bool {
	return !p.Pending && p.Response == nil && p.Output == nil && p.Err == nil
}

// A hostError has the host's own words.
type hostError string

func (e hostError) Error() string { return string(e) }

func readProgress(document string) Progress {
	if answered := rawjson.At(document, "answered"); answered != "" {
		return Progress{Response: readResponse(answered)}
	}
	if exited := rawjson.At(document, "exited"); exited != "" {
		return Progress{Output: &Output{
			ExitCode:  int(rawjson.Int(exited, "exitCode")),
			Stdout:    readBody(rawjson.At(exited, "stdout")),
			Stderr:    readBody(rawjson.At(exited, "stderr")),
			Truncated: rawjson.At(exited, "truncated") == "true",
		}}
	}
	if cause := rawjson.At(document, "failed"); cause != "" {
		return Progress{Err: hostError(rawjson.Unquote(cause))}
	}
	return Progress{Pending: document == `"pending"`}
}

// Progress says how far this key's call or command of that id has come. It is for reconcilers only.
func (ctx *Context) Progress(id string) Progress {
	return readProgress(ctx.must("progress", rawjson.Quote(id))[0])
}

// CallIDs returns the ids of this key's calls that are pending or have a result, in order. It is for reconcilers only.
func (ctx *Context) CallIDs() []string {
	ids := ctx.must("callIds")
	for i, id := range ids {
		ids[i] = rawjson.Unquote(id)
	}
	return ids
}

// Polled says how the last request of a poll ended.
type Polled struct {
	// Response is the answer, with any status. Where it is nil, Err says why none came.
	Response *HTTPResponse
	Err      error
	// Age is how long ago that request ended.
	Age time.Duration
	// UnchangedFor is how long ago the first of the requests in a row that ended alike did.
	UnchangedFor time.Duration
	// FailingFor is how long ago the first of the requests in a row that got no 2xx ended. It is zero after a 2xx.
	FailingFor time.Duration
}

// Poll has the host send this request again and again, with this pause between two, and tells how the last one ended.
// It returns nil until the first has. It is for reconcilers only.
//
// The key is reconciled again only when the status or the body changes, or when answers stop or start. The poll joins
// the plan that the reconciler returns, and goes on whatever becomes of its writes. It ends with the first reconcile
// that does not ask for it, unless that one asks for a retry.
func (ctx *Context) Poll(id string, request HTTPRequest, every time.Duration) *Polled {
	poll := rawjson.Object("id", rawjson.Quote(id), "request", request.document(), "everyMs", milliseconds(every))
	if action := rawjson.Object("poll", poll); !slices.Contains(ctx.polls, action) {
		ctx.polls = append(ctx.polls, action)
	}
	documents := ctx.must("polled", rawjson.Quote(id))
	if len(documents) == 0 {
		return nil
	}
	duration := func(name string) time.Duration {
		return time.Duration(rawjson.Int(documents[0], name)) * time.Millisecond
	}
	last := readProgress(rawjson.At(documents[0], "last"))
	return &Polled{last.Response, last.Err, duration("ageMs"), duration("unchangedMs"), duration("failingMs")}
}
