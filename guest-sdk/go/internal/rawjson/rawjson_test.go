package rawjson

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// rebuild reads a value with the scanner, and writes it again with the builder.
func rebuild(value string) string {
	switch {
	case IsObject(value):
		var object Builder
		for members := Members(value); members.Next(); {
			object.Add(members.Name, rebuild(members.Value))
		}
		return object.String()
	case IsList(value):
		items := Split(value)
		for i := range items {
			items[i] = rebuild(items[i])
		}
		return List(items...)
	case value[0] == '"':
		return Quote(Unquote(value))
	}
	return value
}

func FuzzItAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`{}`, `[]`, `[[],{},null,-1.5e3,true]`, `{"a\"}":"\\","":{"b":["]",","]},"c":0}`, `"\ud83c\udf0d ü \n"`,
		"{ \"a\" :\t[ 1 ,\n2 ] , \"b\" : { \"c\" : false } }",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var want, got any
		if text = strings.Trim(text, " \t\r\n"); !utf8.ValidString(text) || json.Unmarshal([]byte(text), &want) != nil {
			t.Skip()
		}
		if err := json.Unmarshal([]byte(rebuild(text)), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s became %s: %v", text, rebuild(text), err)
		}
	})
}

func TestSetMakesReplacesAndRemoves(t *testing.T) {
	for _, test := range [][4]string{
		{`{}`, "a.b", `1`, `{"a":{"b":1}}`},
		{`{"a":{"b":1,"c":2},"d":3}`, "a.b", `[]`, `{"a":{"b":[],"c":2},"d":3}`},
		{`{"a":null}`, "a.b", `1`, `{"a":{"b":1}}`},
		{`{"a":{"b":1}}`, "a.b", ``, `{"a":{}}`},
		{`{"a":7}`, "a.b", ``, `{"a":7}`},
	} {
		if got := Set(test[0], strings.Split(test[1], "."), test[2]); got != test[3] {
			t.Errorf("%q gave %s", test, got)
		}
	}
}

func TestEqualIgnoresOnlyOrderAndEscapes(t *testing.T) {
	if !Equal(`{"a":[1,"\u003c"],"b":{}}`, `{"b":{ },"a":[1,"<"]}`) {
		t.Error("they differ")
	}
	for _, pair := range [][2]string{{`{}`, `{"a":1}`}, {`[1]`, `[1,2]`}, {`""`, `null`}, {`1`, `"1"`}, {``, `{}`}} {
		if Equal(pair[0], pair[1]) || Equal(pair[1], pair[0]) {
			t.Errorf("%q are equal", pair)
		}
	}
}

func TestPaths(t *testing.T) {
	names := []string{"metadata", "example.com/a", "", `"`, "b[]"}
	if got, err := ParsePath(JoinPath(names)); err != nil || !slices.Equal(got, names) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, path := range []string{"", "a.", ".a", "a..b", "a[0]", `a."b`, `a"b"`, `"a"b`, `"a\`} {
		if _, err := ParsePath(path); err == nil {
			t.Errorf("%q is accepted", path)
		}
	}
}
