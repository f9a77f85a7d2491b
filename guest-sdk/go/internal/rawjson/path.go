package rawjson

import (
	"encoding/json"
	"fmt"
	"strings"
)

// ParsePath splits a dotted path into names. A name with a dot in it is written as a JSON string.
func ParsePath(path string) ([]string, error) {
	refuse := func(cause string) ([]string, error) { return nil, fmt.Errorf("field path `%s` %s", path, cause) }
	names := make([]string, 0, 4)
	for rest := path; ; rest = rest[1:] {
		end := 0
		if strings.HasPrefix(rest, `"`) {
			end = stringLength(rest)
			if !json.Valid([]byte(rest[:end])) {
				return refuse("has an unfinished quote")
			}
			names = append(names, Unquote(rest[:end]))
		} else {
			for end < len(rest) && rest[end] != '.' && rest[end] != '[' && rest[end] != ']' && rest[end] != '"' {
				end++
			}
			if end == 0 {
				return refuse("has an empty name")
			}
			names = append(names, rest[:end])
		}
		switch rest = rest[end:]; {
		case rest == "":
			return names, nil
		case rest[0] == '[':
			return refuse("reaches inside a list")
		case rest[0] != '.':
			return refuse("needs a dot between names, and quotes around a whole name")
		}
	}
}

// JoinPath is the opposite of ParsePath.
func JoinPath(names []string) string {
	parts := make([]string, len(names))
	for i, name := range names {
		parts[i] = name
		if name == "" || !isPlain(name) || strings.ContainsAny(name, ".[] /") {
			parts[i] = Quote(name)
		}
	}
	return strings.Join(parts, ".")
}
