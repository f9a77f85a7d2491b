package trimtab

import (
	"strings"
	"testing"
	"time"
)

type inner struct {
	N int `json:"n"`
}

type Embedded struct {
	Inline inner `json:"inline,omitempty"`
}

func TestEncodeLeavesOutOnlyWhatWasNotSet(t *testing.T) {
	type all struct {
		*Embedded
		Optional inner     `json:"optional,omitempty"`
		Time     time.Time `json:"time,omitempty"`
		Required inner     `json:"required"`
		Pointer  *inner    `json:"pointer,omitempty"`
		Nil      []int
		List     []Embedded     `json:"list"`
		Map      map[string]any `json:"map"`
		Numbered map[int]inner  `json:"numbered"`
	}
	got, err := encode(all{
		Embedded: &Embedded{},
		Pointer:  &inner{},
		List:     []Embedded{{}, {inner{1}}},
		Map:      map[string]any{"null": nil, "typed": Embedded{}},
		Numbered: map[int]inner{1: {}},
	})
	want := `{"required":{"n":0},"pointer":{"n":0},"list":[{},{"inline":{"n":1}}],"map":{"null":null,"typed":{}},"numbered":{"1":{"n":0}}}`
	if err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAValueNeedsOneKind(t *testing.T) {
	type unknown struct{}
	type twice struct{}
	NewKind[twice]("v1", "A")
	NewKind[twice]("v1", "B")
	for want, value := range map[string]any{
		"give its type to NewKind": unknown{},
		"may be any of":            &twice{},
		"is nil":                   (*Object)(nil),
		"is not an object":         "shop/web",
		"unsupported type":         func() {},
	} {
		if _, err := ToObject(value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%T: got %v, want %q", value, err, want)
		}
	}
}

func TestATypedChangeKeepsWhatTheTypeLacks(t *testing.T) {
	type container struct {
		Name  string `json:"name,omitempty"`
		Image string `json:"image,omitempty"`
	}
	type spec struct {
		Containers []container `json:"containers"`
		Known      struct {
			A int `json:"a,omitempty"`
		} `json:"known,omitempty"`
		Pointer *inner `json:"pointer"`
		Absent  inner  `json:"absent"`
	}
	const original = `{"containers":[{"name":"a","x":1},{"name":"b","x":2}],"known":{"a":1,"x":3},"pointer":{"x":4},"x":9007199254740993}`
	for _, test := range []struct {
		change   func(*spec)
		old, new string
	}{
		{func(*spec) {}, "", ""},
		{func(s *spec) { s.Containers[1].Image = "i" }, `"x":2`, `"x":2,"image":"i"`},
		{func(s *spec) { s.Containers = s.Containers[1:] }, `{"name":"a","x":1},`, ""},
		{func(s *spec) { s.Containers = []container{{Name: "c"}, {"a", "i"}} }, `{"name":"a","x":1},{"name":"b","x":2}`, `{"name":"c"},{"name":"a","x":1,"image":"i"}`},
		{func(s *spec) { s.Known.A = 0 }, `"a":1,`, ""},
		{func(s *spec) { s.Pointer = nil }, `"pointer":{"x":4},`, ""},
		{func(s *spec) { s.Absent.N = 1 }, `993`, `993,"absent":{"n":1}`},
	} {
		object := &Object{original}
		typed, _ := decode[spec](object)
		test.change(typed)
		got, err := withChanges(object, typed)
		if want := strings.Replace(original, test.old, test.new, 1); err != nil || got.text != want {
			t.Errorf("got %s, %v\nwant %s", textOf(got), err, want)
		}
	}
}

func TestAStatusStructStandsForAllItsFields(t *testing.T) {
	type status struct {
		Ready      int        `json:"ready,omitempty"`
		Total      int        `json:"total"`
		Conditions Conditions `json:"conditions,omitempty"`
	}
	const conditions = `"conditions":[{"type":"A","status":"True","lastProbeTime":null}]`
	read := Conditions{{Type: "A", Status: ConditionTrue}}
	for _, test := range []struct {
		stored string
		status any
		want   string
	}{
		{``, status{}, `{"total":0}`},
		{`{}`, &status{}, `{"total":0}`},
		{`{"ready":2,"total":2,"theirs":1}`, status{Total: 2}, `{"ready":null}`},
		{`{"total":"many"}`, status{}, `{"total":0}`},
		{`{"total":1,` + conditions + `}`, status{Total: 2}, `{"total":2}`},
		{`{"total":1,` + conditions + `}`, status{Total: 1, Conditions: read}, `{}`},
		{`{"total":1}`, status{Total: 1, Conditions: read}, `{"conditions":[{"type":"A","status":"True","reason":"","message":""}]}`},
		{`{"ready":2,"total":2}`, map[string]any{"total": nil}, `{"total":null}`},
	} {
		if got, err := statusMembers(test.stored, test.status); err != nil || got != test.want {
			t.Errorf("%+v over %s: got %s, %v", test.status, test.stored, got, err)
		}
	}
}
