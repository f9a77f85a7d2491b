package trimtab

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestAnyKeySurvivesTheHost(t *testing.T) {
	for _, key := range []Key{{}, {"", "a"}, {"a", "b"}, {"", "a/b"}, {"a", "b/c"}, {"a/b", "c"}, {"a", `"`}} {
		if got := readKey(key.document()); got != key {
			t.Errorf("%#v became %#v", key, got)
		}
	}
}

func TestAUsersTextStaysTextInASelector(t *testing.T) {
	for _, labels := range []MatchingLabels{{"app": "web,tier=db"}, {"!app": ""}, {"": "a"}, {"a": "b)"}} {
		if _, err := newQuery(nil, []ListOption{labels}); err == nil {
			t.Errorf("%v is accepted", labels)
		}
	}
}

func TestSelectors(t *testing.T) {
	selector := LabelSelector{map[string]string{"app": "web"}, []LabelRequirement{
		{"track", "NotIn", []string{"a", "b"}}, {"x", "Exists", nil}, {"y", "DoesNotExist", nil},
	}}
	q, err := newQuery(nil, []ListOption{selector, MatchingSelector(" ")})
	if got := q.document().String(); err != nil || got != `{"labels":"app=web,track notin (a,b),x,!y"}` {
		t.Errorf("got %s, %v", got, err)
	}
	for extra, want := range map[[2]string]bool{{"track", "c"}: true, {"track", "b"}: false, {"y", ""}: false, {"app", "db"}: false} {
		labels := map[string]string{"app": "web", "x": ""}
		labels[extra[0]] = extra[1]
		if got, err := selector.Matches(labels); err != nil || got != want {
			t.Errorf("%v: got %v, %v", labels, got, err)
		}
	}
	if _, err := (LabelSelector{MatchExpressions: []LabelRequirement{{"a", "In", nil}}}).Matches(nil); err == nil {
		t.Error("In with no value is accepted")
	}
}

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{"a/b c": "a%2Fb%20c", "..": "%2E%2E", "a.b&c=ü": "a.b%26c%3D%C3%BC"} {
		if got := Escape(text); got != want {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestPrintingShowsNoSecret(t *testing.T) {
	request := HTTPRequest{Path: "/a?hunter2", Body: []byte("hunter2"), Header: map[string][]string{"a": {"hunter2"}}}
	secret := NewObject(GVK{"v1", "Secret"}, Key{}).With("stringData.a", "hunter2")
	got := fmt.Sprintf("%+v", []any{request, &TLS{PrivateKey: "hunter2"}, Exec{Command: []string{"a", "hunter2"}}, secret})
	if strings.Contains(got, "hunter2") {
		t.Error(got)
	}
}

func TestATimerIsNeverEarlyOrNegative(t *testing.T) {
	for delay, want := range map[time.Duration]string{-time.Hour: "0", 0: "0", 1: "1", time.Second: "1000"} {
		if got := milliseconds(delay); got != want {
			t.Errorf("%v became %s", delay, got)
		}
	}
}

func TestErrorsKeepTheirMeaningWhenWrapped(t *testing.T) {
	err := fmt.Errorf("a: %w", TerminalError(notFoundError{GVK{"v1", "Pod"}.Target(Key{"shop", "a"})}))
	if !IsTerminal(err) || IgnoreNotFound(err) != nil || err.Error() != "a: Pod shop/a does not exist" {
		t.Error(err)
	}
	if other := errors.New("b"); IsTerminal(other) || IgnoreNotFound(other) != other || TerminalError(nil) != nil {
		t.Error("a plain error is special")
	}
}

func TestEventsCompareFields(t *testing.T) {
	before := NewObject(GVK{"v1", "Pod"}, Key{"shop", "a"}).With("spec.a", 1)
	update := Event{Before: before, After: before.With("status.phase", "Up").WithLabel("a/b", "c")}
	if !update.Changed("status") || update.Changed("spec") || !(Event{After: before}).Changed("spec") {
		t.Error("Changed is wrong")
	}
	for want, ignored := range map[string][]string{
		"metadata.labels":       nil,
		`metadata.labels."a/b"`: {"metadata.labels.other"},
		"status":                {"metadata"},
		"":                      {"metadata.labels", "status.phase"},
	} {
		if got := update.FirstChange(ignored...); got != want {
			t.Errorf("ignoring %q: got %q", ignored, got)
		}
	}
}

func TestAFieldErrorNamesItsPlace(t *testing.T) {
	object, number := NewObject(GVK{"v1", "Pod"}, Key{"shop", "a"}).With("spec.a", "text"), 7
	if err := object.Field("spec.absent", &number); err != nil || number != 7 {
		t.Errorf("got %d, %v", number, err)
	}
	if err := object.Field("spec.a", &number); err == nil || !strings.HasPrefix(err.Error(), "Pod shop/a: spec.a: ") {
		t.Error(err)
	}
}
