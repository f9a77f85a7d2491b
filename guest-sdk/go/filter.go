package trimtab

import (
	"strconv"

	"trimtab.dev/sdk/internal/rawjson"
)

// A Filter is a test that the host applies to the objects of a [Search]. It passes if any value at its path does. The
// filters of one search have at most 64 parts. The zero Filter passes everything.
type Filter struct{ text string }

func (f Filter) document() string {
	if f.text == "" {
		return All().text
	}
	return f.text
}

func newFilter(test string, arguments ...string) Filter {
	return Filter{rawjson.Object(test, rawjson.List(arguments...))}
}

// Exists passes if there is a value at the path. Null and an empty list are none.
func Exists(path string) Filter { return Filter{rawjson.Object("exists", rawjson.Quote(path))} }

// In passes if a value at the path is one of these. A number or a boolean is compared as JSON writes it.
func In(path string, values ...string) Filter {
	return newFilter("in", rawjson.Quote(path), rawjson.QuoteAll(values))
}

// Greater passes if a number at the path is greater than bound.
func Greater(path string, bound int64) Filter {
	return newFilter("greater", rawjson.Quote(path), strconv.FormatInt(bound, 10))
}

// Less passes if a number at the path is less than bound.
func Less(path string, bound int64) Filter {
	return newFilter("less", rawjson.Quote(path), strconv.FormatInt(bound, 10))
}

// Item passes if one item of the list at the path passes filter, whose paths start at the item.
func Item(path string, filter Filter) Filter {
	return newFilter("item", rawjson.Quote(path), filter.document())
}

// Ordinal passes if the name ends in digits whose number is within these bounds, which are included.
func Ordinal(least, most uint64) Filter {
	return newFilter("ordinal", strconv.FormatUint(least, 10), strconv.FormatUint(most, 10))
}

// Not passes if filter does not.
func Not(filter Filter) Filter { return Filter{rawjson.Object("not", filter.document())} }

// All passes if every filter does.
func All(filters ...Filter) Filter { return combine("all", filters) }

// Any passes if at least one filter does.
func Any(filters ...Filter) Filter { return combine("any", filters) }

func combine(test string, filters []Filter) Filter {
	documents := make([]string, len(filters))
	for i, filter := range filters {
		documents[i] = filter.document()
	}
	return newFilter(test, documents...)
}
