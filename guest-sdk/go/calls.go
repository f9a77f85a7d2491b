package trimtab

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"trimtab.dev/sdk/internal/rawjson"
)

// Calls makes each call once per generation of an object, and records its progress in a list in that object's status.
//
// All calls run at once. A 5xx, 408, 429 or no answer is tried again after 1 s, doubling to 5 min. A call that is
// recorded as finished is not repeated, even after the host restarts; one that was pending then is. Any other call of
// the key is cancelled. The policy must be handed that list and metadata.generation, and the kind must have a status
// subresource. Deleting an object raises its generation, so first ask [Context.IsLeaving].
type Calls struct {
	// Member names the list in status.
	Member string
	// Accept has statuses that count as success too, such as 404 for a DELETE.
	Accept []int
	// RetryOn has statuses that are tried again too, such as 401 while a token is being replaced.
	RetryOn []int

	wanted []wantedCall
}

type wantedCall struct {
	document string
	isForPod bool
	pod      any
}

// Once asks for the call of this name.
func (c *Calls) Once(name string, request HTTPRequest) {
	document := rawjson.Object("name", rawjson.Quote(name), "request", request.document())
	c.wanted = append(c.wanted, wantedCall{document: document})
}

// OncePerPod asks for a call to this Pod, as soon as it is Ready. The policy must be handed its status.conditions.
func (c *Calls) OncePerPod(pod any, request HTTPRequest) {
	c.wanted = append(c.wanted, wantedCall{rawjson.Object("request", request.document()), true, pod})
}

// Plan says where the calls stand, and returns the plan that stores their records in keeper's status, and then cancels
// and sends. It changes nothing, so it may be asked early for [CallReport.InDoubt], and again with more calls.
func (c *Calls) Plan(ctx *Context, keeper any) (*Plan, CallReport, error) {
	var report CallReport
	original, err := ctx.Original(keeper)
	if err != nil {
		return nil, report, err
	}
	settings := rawjson.Object("member", rawjson.Quote(c.Member), "accept", numbers(c.Accept), "retryOn", numbers(c.RetryOn))
	arguments := []string{original.text, settings}
	for _, call := range c.wanted {
		pod := &Object{"null"}
		if call.isForPod {
			if pod, err = ctx.Original(call.pod); err != nil {
				return nil, report, err
			}
		}
		arguments = append(arguments, call.document, pod.text)
	}
	documents, err := ctx.ask("calls", arguments...)
	if err == nil {
		err = json.Unmarshal([]byte(documents[0]), &report)
	}
	if err != nil {
		return nil, report, err
	}
	return readPlan(ctx, documents[1:]), report, nil
}

func numbers(values []int) string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = strconv.Itoa(value)
	}
	return rawjson.List(texts...)
}

// CallState says where one of [Calls] stands.
type CallState string

const (
	// CallWaiting says that its Pod is not Ready, or that the key has as many calls as the host allows.
	CallWaiting CallState = "Waiting"
	// CallRunning says that it has been sent.
	CallRunning CallState = "Running"
	// CallRetrying says that it failed, and will be sent again.
	CallRetrying CallState = "Retrying"
	// CallDone says that it succeeded.
	CallDone CallState = "Done"
	// CallFailed says that the peer refused it. It is sent again only for a new generation or a new Pod.
	CallFailed CallState = "Failed"
)

// A CallRecord is one entry of the list that [Calls] keeps in status.
type CallRecord struct {
	// Name is the Pod's, or the one given to [Calls.Once].
	Name string `json:"name"`
	// ID is the call's. Until the record is stored as finished, [Context.Progress] has the answer under it.
	ID                 string    `json:"id"`
	ObservedGeneration int64     `json:"observedGeneration,omitempty"`
	State              CallState `json:"state"`
	Failures           int       `json:"failures,omitempty"`
	RetryAt            time.Time `json:"retryAt,omitzero"`
	// Message describes the last failure. It never quotes a response's body.
	Message string `json:"message,omitempty"`
}

// A CallReport says where [Calls] stand.
type CallReport struct {
	// Records has one entry for each call that was asked for, in that order.
	Records []CallRecord `json:"records"`
	// InDoubt names the stored calls that were sent and not answered, so that the peer may yet act on them.
	InDoubt []string `json:"inDoubt"`
}

// Count returns how many calls are in this state.
func (r CallReport) Count(state CallState) int {
	count := 0
	for _, record := range r.Records {
		if record.State == state {
			count++
		}
	}
	return count
}

// AllDone reports whether there are calls, and all have succeeded.
func (r CallReport) AllDone() bool { return len(r.Records) > 0 && r.Count(CallDone) == len(r.Records) }

// IsInDoubt reports whether InDoubt has this name.
func (r CallReport) IsInDoubt(name string) bool { return slices.Contains(r.InDoubt, name) }
