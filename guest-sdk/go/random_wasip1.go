package trimtab

// The top-level functions of math/rand and math/rand/v2 draw from the runtime's generator, which is seeded once. Every
// call would start from the snapshot's state, and draw the same numbers. Go has no way to seed it again, so we find it
// in the runtime's thread, prove that it is what we take it for, and give it the call's own seed.

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"unsafe"
)

// chaCha8 mirrors State in https://go.dev/src/internal/chacha8rand/chacha8.go
type chaCha8 struct {
	block              [32]uint64
	seed               [32]byte
	next, end, counter uint32
}

var generator *chaCha8

// The runtime promises to keep it: https://go.dev/issue/67401
//
//go:linkname getm runtime.getm
func getm() uintptr

//go:wasmimport wasi_snapshot_preview1 random_get
func randomGet(into unsafe.Pointer, length uint32) uint32

func findGenerator() error {
	const threadSize = 4096 // More than the runtime's `m` takes.
	drawn := rand.Uint64()
	for offset := uintptr(0); offset < threadSize; offset += 8 {
		g := (*chaCha8)(unsafe.Add(nil, getm()+offset))
		if 0 < g.next && g.next <= g.end && g.end <= 32 && g.block[g.next-1] == drawn && g.obeys() {
			generator = g
			return nil
		}
	}
	return fmt.Errorf("this SDK cannot seed math/rand in %s: use an earlier Go, or the SDK of a later trimtab", runtime.Version())
}

// obeys reports whether the runtime draws what it should from a seed that is put here.
func (g *chaCha8) obeys() bool {
	g.seed = [32]byte{1, 2, 3}
	model := rand.NewChaCha8(g.seed)
	for range g.block {
		model.Uint64()
	}
	g.restart()
	return rand.Uint64() == model.Uint64()
}

// restart has the next draw compute the seed's second block, so a call that draws nothing pays nothing.
func (g *chaCha8) restart() { g.next, g.end, g.counter = 0, 0, 0 }

func reseed() {
	if code := randomGet(unsafe.Pointer(&generator.seed), uint32(len(generator.seed))); code != 0 {
		panic(fmt.Errorf("random_get failed with %d", code))
	}
	generator.restart()
}
