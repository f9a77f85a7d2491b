package trimtab

// The host rewinds each call to the state that configure left, so whatever Go does on first use would be done in every
// call. It also cannot rewind a call that made the memory grow. Both are dealt with here, once.

import (
	"encoding"
	"encoding/json"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"unsafe"
	"weak"
)

const (
	// freeHeap is what a call can allocate before the memory grows. The collector starts before that.
	freeHeap = 4 << 20
	pageSize = 8 << 10
	// stackSize is about what encoding/json takes for a Pod.
	stackSize = 48 << 10
)

func warmUp() {
	types := append(slices.Clip(kinds.types),
		reflect.TypeFor[CallReport](), reflect.TypeFor[Object](), reflect.TypeFor[json.RawMessage](),
		reflect.TypeFor[map[string]any](), reflect.TypeFor[map[string]string](), reflect.TypeFor[[]any](),
		reflect.TypeFor[[]map[string]any](), reflect.TypeFor[[]string](), reflect.TypeFor[int](),
		reflect.TypeFor[float64]())
	seen := map[reflect.Type]bool{}
	for _, t := range types {
		study(t, seen)
	}

	// No collection may come between, or the heap would be used twice and not grow.
	percent := debug.SetGCPercent(-1)
	// Each size has lists of its own for odd and for even collections, which the runtime makes on first use.
	fillSpans()
	runtime.GC()
	fillSpans()
	for range freeHeap / pageSize {
		garbage = unsafe.Pointer(new([pageSize]byte))
	}
	garbage = nil
	runtime.GC()
	// This one frees the blocks of those lists.
	runtime.GC()
	startChunk()
	debug.SetGCPercent(percent)

	// A collection shrinks the stack, and empties the pools and the allocator's caches.
	growStack(stackSize)
	forEachSize(func(size int) { allocate(size) })
	rehearse()
}

// study fills the caches of encoding/json, of reflect and of type assertions, for a type and all that it holds.
func study(t reflect.Type, seen map[reflect.Type]bool) {
	if seen[t] {
		return
	}
	seen[t] = true
	pointer := reflect.New(t).Interface()
	_, _ = pointer.(Named)
	_, _ = pointer.(encoding.TextUnmarshaler)
	_, _ = pointer.(json.Unmarshaler)
	_, _ = reflect.Zero(t).Interface().(json.Marshaler)
	_, _ = pointer.(json.Marshaler)
	tryToMarshal(pointer)
	shape := shapeOf(t)
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		study(t.Elem(), seen)
	case reflect.Struct:
		for i := range t.NumField() {
			if f := t.Field(i); !shape.isOpaque && (f.IsExported() || f.Anonymous) {
				study(f.Type, seen)
			}
		}
	}
}

// tryToMarshal ignores failures, since a type's own MarshalJSON need not take its zero value.
func tryToMarshal(value any) {
	defer func() { _ = recover() }()
	_, _ = json.Marshal(value)
}

func rehearse() {
	var value struct {
		Raw    json.RawMessage
		Labels map[string]any
	}
	_ = json.Unmarshal([]byte(`{"Raw":{},"Labels":{"a":["b",1]}}`), &value)
	_, _ = encode(value)
	_ = IsNotFound(notFoundError{}) || IsTerminal(ErrNotFound)
}

//lint:ignore U1000 It is only written, which puts a block on the heap.
var garbage unsafe.Pointer

func forEachSize(do func(size int)) {
	for size := 8; size <= 2048; size += max(8, size/16&^7) {
		do(size)
	}
}

// allocate makes a block with pointers and one without, which come from different spans.
func allocate(size int) {
	garbage = unsafe.Pointer(unsafe.SliceData(make([]*byte, size/8)))
	garbage = unsafe.Pointer(unsafe.SliceData(make([]byte, size)))
}

func fillSpans() {
	forEachSize(func(size int) {
		for range pageSize/size + 1 {
			allocate(size)
		}
	})
}

// startChunk uses up the chunk that the runtime takes its own records from, so that a call finds a new one. A module
// that was left with the end of a chunk would grow in every call. A weak pointer is the cheapest such record.
func startChunk() {
	const chunkSize, batch = 256 << 10, 256
	var before, now runtime.MemStats
	runtime.ReadMemStats(&before)
	for made := 0; made < chunkSize/16 && now.Sys < before.Sys+chunkSize; made += batch {
		for range batch {
			weak.Make(new([2]*byte))
		}
		runtime.ReadMemStats(&now)
	}
}

//go:noinline
func growStack(size int) byte {
	var frame [4096]byte
	if size > len(frame) {
		frame[size%len(frame)] = growStack(size - len(frame))
	}
	return frame[size/2%len(frame)]
}
