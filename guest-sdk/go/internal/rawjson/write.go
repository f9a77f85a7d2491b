package rawjson

import (
	"encoding/json"
	"strings"
)

// Quote returns text as a JSON string.
func Quote(text string) string {
	if isPlain(text) {
		return `"` + text + `"`
	}
	quoted, _ := json.Marshal(text) // A string always marshals.
	return string(quoted)
}

func isPlain(text string) bool {
	for i := 0; i < len(text); i++ {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}

// List returns a list of these values.
func List(values ...string) string { return "[" + strings.Join(values, ",") + "]" }

// QuoteAll returns a list of these strings.
func QuoteAll[S ~string](texts []S) string {
	values := make([]string, len(texts))
	for i, text := range texts {
		values[i] = Quote(string(text))
	}
	return List(values...)
}

// A Builder writes an object. Its zero value is empty.
type Builder struct{ text []byte }

// Add appends a member, unless the value is absent.
func (b *Builder) Add(name, value string) {
	if value == "" {
		return
	}
	if b.text == nil {
		b.text = append(make([]byte, 0, len(name)+len(value)+96), '{')
	} else {
		b.text = append(b.text, ',')
	}
	if isPlain(name) {
		b.text = append(append(append(b.text, '"'), name...), '"')
	} else {
		b.text = append(b.text, Quote(name)...)
	}
	b.text = append(append(b.text, ':'), value...)
}

// AddText appends a string, unless it is empty.
func (b *Builder) AddText(name, text string) {
	if text != "" {
		b.Add(name, Quote(text))
	}
}

// AddFlag appends true, or nothing.
func (b *Builder) AddFlag(name string, flag bool) {
	if flag {
		b.Add(name, "true")
	}
}

func (b *Builder) String() string {
	if b.text == nil {
		return "{}"
	}
	return string(b.text) + "}"
}

// Object returns an object of these names and values, in turn.
func Object(members ...string) string {
	var object Builder
	for i := 0; i < len(members); i += 2 {
		object.Add(members[i], members[i+1])
	}
	return object.String()
}

// Set returns the text with this value below these names. An absent value removes what is there.
func Set(text string, names []string, value string) string {
	if len(names) == 0 {
		return value
	}
	if value == "" && At(text, names...) == "" {
		return text
	}
	var object Builder
	found := false
	for members := Members(text); members.Next(); {
		if members.Name == names[0] {
			found = true
			object.Add(members.Name, Set(members.Value, names[1:], value))
		} else {
			object.Add(members.Name, members.Value)
		}
	}
	if !found {
		object.Add(names[0], Set("", names[1:], value))
	}
	return object.String()
}
