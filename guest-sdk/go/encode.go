package trimtab

// An apply claims every field that it holds, and encoding/json writes fields that nobody set: it ignores omitempty on a
// struct. A Service would claim `targetPort: 0`, which the server replaces, and be applied again for ever. So the text
// is walked beside the value, and what the type marks as optional and the policy left unset is taken out. A pointer to
// an empty struct, as in `emptyDir: {}`, was set and stays.

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"trimtab.dev/sdk/internal/rawjson"
)

var errNilObject = errors.New("the object is nil")

// toObject takes the kind from read, if there is one and the value names none.
func toObject(value any, read *Object) (*Object, error) {
	if object, isObject := value.(*Object); isObject && object != nil {
		return object, nil
	}
	text, err := encode(value)
	switch {
	case err != nil:
		return nil, err
	case text == "null":
		return nil, errNilObject
	case !rawjson.IsObject(text):
		return nil, fmt.Errorf("a %T is not an object", value)
	}
	object := &Object{text}
	if own := object.GVK(); own.APIVersion != "" && own.Kind != "" {
		return object, nil
	}
	candidates := kindsOf(reflect.TypeOf(value))
	if read != nil {
		candidates = []GVK{read.GVK()}
	}
	switch len(candidates) {
	case 0:
		return nil, fmt.Errorf("a %T has no apiVersion and kind: set them, or give its type to NewKind", value)
	case 1:
		return object.withKind(candidates[0]), nil
	}
	return nil, fmt.Errorf("a %T may be any of %v: set its apiVersion and kind", value, candidates)
}

func (o *Object) withKind(kind GVK) *Object {
	rest := o.with("", "apiVersion").with("", "kind").text
	if rest == "{}" {
		return &Object{kind.document()}
	}
	return &Object{"{" + kind.members() + "," + rest[1:]}
}

func marshal(value any) (string, error) {
	text, err := json.Marshal(value)
	return string(text), err
}

// encode is marshal without the fields that were left unset.
func encode(value any) (string, error) {
	text, err := marshal(value)
	return withoutUnset(text, reflect.ValueOf(value)), err
}

func withoutUnset(text string, value reflect.Value) string {
	if !rawjson.IsObject(text) && !rawjson.IsList(text) {
		return text
	}
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	if !value.IsValid() {
		return text
	}
	shape := shapeOf(value.Type())
	if shape.isOpaque {
		return text
	}
	var object rawjson.Builder
	switch value.Kind() {
	case reflect.Struct:
		for members := rawjson.Members(text); members.Next(); {
			field, below := shape.field(value, members.Name)
			isUnset := field.isOptional && below.Kind() == reflect.Struct && below.IsZero()
			if !isUnset && members.Value != "null" {
				object.Add(members.Name, withoutUnset(members.Value, below))
			}
		}
	case reflect.Map:
		for members := rawjson.Members(text); members.Next(); {
			key := reflect.ValueOf(members.Name).Convert(value.Type().Key())
			object.Add(members.Name, withoutUnset(members.Value, value.MapIndex(key)))
		}
	default:
		items := rawjson.Split(text)
		for i := range items {
			items[i] = withoutUnset(items[i], value.Index(i))
		}
		return rawjson.List(items...)
	}
	return object.String()
}

// A shape is what withoutUnset needs to know of a type.
type shape struct {
	// isOpaque is set where the type writes its own JSON, or can hold no struct.
	isOpaque bool
	fields   map[string]field
}

type field struct {
	index      []int
	isOptional bool
}

var shapes sync.Map

func shapeOf(t reflect.Type) *shape {
	if known, found := shapes.Load(t); found {
		return known.(*shape)
	}
	s := &shape{}
	pointer := reflect.PointerTo(t)
	switch kind := t.Kind(); {
	case pointer.Implements(reflect.TypeFor[json.Marshaler]()),
		pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		s.isOpaque = true
	case kind == reflect.Struct:
		s.fields = map[string]field{}
		s.addFields(t, nil, nil)
	case kind == reflect.Map:
		s.isOpaque = t.Key().Kind() != reflect.String || t.Elem().Kind() == reflect.String
	case kind == reflect.Slice || kind == reflect.Array:
		s.isOpaque = t.Elem().Kind() == reflect.String
	default:
		s.isOpaque = true
	}
	shapes.Store(t, s)
	return s
}

// addFields names fields as encoding/json does: those of an embedded struct count, and the shallowest wins.
func (s *shape) addFields(t reflect.Type, above []int, within []reflect.Type) {
	within = append(within, t)
	for i := range t.NumField() {
		f, index := t.Field(i), append(slices.Clip(above), i)
		tag := f.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		embedded := f.Type
		if embedded.Kind() == reflect.Pointer {
			embedded = embedded.Elem()
		}
		isEmbedded := f.Anonymous && embedded.Kind() == reflect.Struct
		switch {
		case tag == "-" || !f.IsExported() && !isEmbedded:
		case isEmbedded && name == "":
			if !slices.Contains(within, embedded) {
				s.addFields(embedded, index, within)
			}
		default:
			if name == "" {
				name = f.Name
			}
			if other, found := s.fields[name]; !found || len(index) < len(other.index) {
				s.fields[name] = field{index, slices.Contains(strings.Split(options, ","), "omitempty")}
			}
		}
	}
}

// field returns the zero Value for a name that the struct lacks.
func (s *shape) field(value reflect.Value, name string) (field, reflect.Value) {
	f, found := s.fields[name]
	if !found {
		return f, reflect.Value{}
	}
	below, _ := value.FieldByIndexErr(f.index) // Below a nil pointer there is nothing.
	return f, below
}
