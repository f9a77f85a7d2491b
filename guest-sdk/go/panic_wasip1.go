package trimtab

import (
	"cmp"
	"fmt"
	"log/slog"
	"path"
	"runtime"
	"strings"
)

// guarded turns a panic into an error that names its place, and logs the stack.
func guarded(call func() ([]string, error)) (documents []string, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			place, stack := panicStack()
			err = fmt.Errorf("panicked at %s: %v", place, cause)
			slog.Error(err.Error(), "stack", stack)
		}
	}()
	return call()
}

// panicStack has no addresses, so that the text is the same each time. The place is the innermost in the policy.
func panicStack() (place, stack string) {
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	var places []string
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.HasPrefix(frame.Function, "runtime.") || frame.File == "" {
			continue
		}
		at := fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
		places = append(places, frame.Function+" "+at)
		if place == "" && !strings.HasPrefix(frame.Function, "trimtab.dev/sdk") {
			place = at
		}
		if frame.Function == "trimtab.dev/sdk.guarded" {
			break
		}
	}
	return cmp.Or(place, "the SDK"), strings.Join(places, " < ")
}
