// Package rawjson reads and edits JSON as text, which costs a fraction of decoding it.
//
// The text must be well formed, as that of the host and of encoding/json is. The empty string is an absent value.
package rawjson

import (
	"encoding/json"
	"strconv"
	"strings"
)

// A Scanner goes through the members of an object or the items of a list. Any other value has none.
type Scanner struct {
	// Name is empty in a list.
	Name, Value string

	rest     string
	isObject bool
}

// Members scans an object.
func Members(text string) Scanner {
	if !IsObject(text) {
		return Scanner{}
	}
	return Scanner{rest: text[1:], isObject: true}
}

// Items scans a list.
func Items(text string) Scanner {
	if !IsList(text) {
		return Scanner{}
	}
	return Scanner{rest: text[1:]}
}

// Next moves to the next value, and reports whether there is one.
func (s *Scanner) Next() bool {
	if !s.enter() {
		return false
	}
	s.leave()
	return true
}

// enter moves to the start of the next value.
func (s *Scanner) enter() bool {
	s.rest = skipSeparators(s.rest)
	if s.rest == "" || s.rest[0] == '}' || s.rest[0] == ']' {
		return false
	}
	if s.isObject {
		end := stringLength(s.rest)
		s.Name, s.rest = Unquote(s.rest[:end]), skipSeparators(s.rest[end:])
	}
	return true
}

func (s *Scanner) leave() {
	end := valueLength(s.rest)
	s.Value, s.rest = s.rest[:end], s.rest[end:]
}

func isSeparator(c byte) bool { return c == ',' || c == ':' || c <= ' ' }

func skipSeparators(text string) string {
	i := 0
	for i < len(text) && isSeparator(text[i]) {
		i++
	}
	return text[i:]
}

func stringLength(text string) int {
	for i := 1; i < len(text); i++ {
		if c := text[i]; c == '"' {
			return i + 1
		} else if c == '\\' {
			i++
		}
	}
	return len(text)
}

func valueLength(text string) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			i += stringLength(text[i:]) - 1
			if depth == 0 {
				return i + 1
			}
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c == '}' || c == ']' || isSeparator(c)):
			return i
		case c == '}' || c == ']':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}

// At returns the value below these names.
func At(text string, names ...string) string {
	for _, name := range names {
		members := Members(text)
		for {
			if !members.enter() {
				return ""
			}
			if members.Name == name {
				break
			}
			members.leave()
		}
		text = members.rest
	}
	return text[:valueLength(text)]
}

// Text returns the string below these names, or "".
func Text(text string, names ...string) string { return Unquote(At(text, names...)) }

// Int returns the whole number below these names, or 0.
func Int(text string, names ...string) int64 {
	number, _ := strconv.ParseInt(At(text, names...), 10, 64)
	return number
}

// Split returns the items of a list.
func Split(list string) []string {
	var values []string
	for items := Items(list); items.Next(); {
		values = append(values, items.Value)
	}
	return values
}

// Texts returns the strings in a list.
func Texts(list string) []string {
	values := Split(list)
	for i, value := range values {
		values[i] = Unquote(value)
	}
	return values
}

// Unquote returns what a JSON string holds, or "" for any other value.
func Unquote(value string) string {
	if len(value) < 2 || value[0] != '"' {
		return ""
	}
	if strings.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1]
	}
	var text string
	_ = json.Unmarshal([]byte(value), &text) // It is well formed.
	return text
}

// IsObject reports whether the value is an object.
func IsObject(value string) bool { return value != "" && value[0] == '{' }

// IsList reports whether the value is a list.
func IsList(value string) bool { return value != "" && value[0] == '[' }

// IsNull reports whether the value is null or absent.
func IsNull(value string) bool { return value == "" || value == "null" }

// Equal reports whether two values are the same. The order of members is no difference.
func Equal(a, b string) bool {
	switch {
	case a == b:
		return true
	case IsObject(a) && IsObject(b):
		others := Index(b)
		for members := Members(a); members.Next(); {
			if !Equal(members.Value, others[members.Name]) {
				return false
			}
			delete(others, members.Name)
		}
		return len(others) == 0
	case IsList(a) && IsList(b):
		these, those := Items(a), Items(b)
		for these.Next() {
			if !those.Next() || !Equal(these.Value, those.Value) {
				return false
			}
		}
		return !those.Next()
	}
	return strings.HasPrefix(a, `"`) && strings.HasPrefix(b, `"`) && Unquote(a) == Unquote(b)
}

// Index returns the members of an object by name.
func Index(object string) map[string]string {
	index := map[string]string{}
	for members := Members(object); members.Next(); {
		index[members.Name] = members.Value
	}
	return index
}
