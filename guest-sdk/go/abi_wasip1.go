package trimtab

// The world `dispatching-policy`, in the component model's canonical ABI. The host writes what it hands over into
// memory from cabi_realloc, and reads what it is handed in place. The collector sees neither through a 32-bit address,
// so `lent` and `returned` keep them alive.

import (
	"errors"
	"runtime"
	"strings"
	"unicode/utf8"
	"unsafe"
)

// A span is a string or a list.
type span struct{ address, length uint32 }

// A result is a result<T, string>.
type result struct {
	isError uint32
	value   span
}

var (
	configured *instance
	// isCalled is true during a dispatch. Before the first, a question would make the instance unfit for a snapshot.
	isCalled bool

	lent     [][]byte
	returned struct {
		result    result
		spans     []span
		documents []string
	}
	// answered is not on the stack, which may move while the host calls cabi_realloc.
	answered result
)

//go:wasmimport trimtab:policy/questions@1.1.0 ask
func importedAsk(name string, arguments unsafe.Pointer, count uint32, into unsafe.Pointer)

// The runtime promises to keep these two: https://go.dev/issue/67401
//
//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// staticcheck does not know that the host calls these.
var _ = []any{exportedRealloc, exportedConfigure, exportedDispatch}

//go:wasmexport cabi_realloc
func exportedRealloc(old, oldSize, align, size uint32) uint32 {
	procPin()
	// The allocator aligns a block as far as its size is aligned.
	block := make([]byte, max(align, (size+align-1)&^(align-1)))
	lent = append(lent, block)
	procUnpin()
	copy(block, span{old, oldSize}.text())
	return addressOf(unsafe.SliceData(block))
}

//go:wasmexport trimtab:policy/setup@1.1.0#configure
func exportedConfigure(address, length uint32) uint32 {
	context := span{address, length}.text()
	release()
	answer, err := guarded(func() ([]string, error) {
		if len(registered) != 1 {
			return nil, errors.New("the module must call trimtab.Register once, from init")
		}
		if err := findGenerator(); err != nil {
			return nil, err
		}
		in, answer, err := configure(registered[0], context, ask)
		if err != nil {
			return nil, err
		}
		configured = in
		warmUp()
		return []string{answer}, nil
	})
	give(answer, err)
	returned.result.value = returned.spans[0]
	return addressOf(&returned.result)
}

//go:wasmexport trimtab:policy/dispatcher@1.1.0#dispatch
func exportedDispatch(nameAddress, nameLength, address, count uint32) uint32 {
	name, arguments := span{nameAddress, nameLength}.text(), span{address, count}.texts()
	release()
	reseed()
	isCalled = true
	give(guarded(func() ([]string, error) { return configured.dispatch(name, arguments...) }))
	isCalled = false
	return addressOf(&returned.result)
}

func ask(name string, arguments ...string) ([]string, error) {
	spans := spansOf(arguments)
	// Pinned, no other goroutine runs and the collector does not start, since cabi_realloc may not call the host.
	procPin()
	importedAsk(name, unsafe.Pointer(unsafe.SliceData(spans)), uint32(len(spans)), unsafe.Pointer(&answered))
	var documents []string
	var err error
	if uint8(answered.isError) == 0 {
		documents = answered.value.texts()
	} else {
		err = hostError(answered.value.text())
	}
	release()
	procUnpin()
	runtime.KeepAlive(arguments)
	return documents, err
}

// release is for when all that was lent is held by strings.
func release() {
	clear(lent)
	lent = lent[:0]
}

func give(documents []string, err error) {
	if err != nil {
		documents = []string{err.Error()}
	}
	returned.documents, returned.spans = documents, spansOf(documents)
	returned.result = result{0, span{addressOf(unsafe.SliceData(returned.spans)), uint32(len(documents))}}
	if err != nil {
		returned.result = result{1, returned.spans[0]}
	}
}

// spansOf first mends any text that is not UTF-8, which the host would refuse.
func spansOf(texts []string) []span {
	spans := make([]span, len(texts))
	for i := range texts {
		if !utf8.ValidString(texts[i]) {
			texts[i] = strings.ToValidUTF8(texts[i], string(utf8.RuneError))
		}
		spans[i] = span{addressOf(unsafe.StringData(texts[i])), uint32(len(texts[i]))}
	}
	return spans
}

// addressOf moves what it is given to the heap, where it stays in place.
func addressOf[T any](pointer *T) uint32 {
	if neverTrue {
		escaped = unsafe.Pointer(pointer)
	}
	return uint32(uintptr(unsafe.Pointer(pointer)))
}

var (
	neverTrue bool
	//lint:ignore U1000 It is only written.
	escaped unsafe.Pointer
)

func (s span) text() string {
	if s.length == 0 {
		return ""
	}
	return unsafe.String((*byte)(unsafe.Add(nil, s.address)), s.length)
}

func (s span) texts() []string {
	if s.length == 0 {
		return nil
	}
	texts := make([]string, s.length)
	for i, item := range unsafe.Slice((*span)(unsafe.Add(nil, s.address)), s.length) {
		texts[i] = item.text()
	}
	return texts
}
