// This policy reports what Go's runtime does under the host. A Probe's spec.do names the experiment.
package main

import (
	cryptorand "crypto/rand"
	"log"
	"log/slog"
	oldrand "math/rand"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	trimtab "trimtab.dev/sdk"
)

var (
	probes     = trimtab.NewKind[Probe]("example.com/v1", "Probe")
	configMaps = trimtab.Untyped("v1", "ConfigMap")
)

type Probe struct {
	trimtab.ObjectMeta `json:"metadata"`
	Spec               struct {
		Do string `json:"do"`
	} `json:"spec"`
}

type members = map[string]any

type Policy struct{ calls int }

func init() { trimtab.Register(&Policy{}) }

func main() {}

func (*Policy) Setup(*trimtab.Setup) error {
	slog.Debug("a log line must not spoil the snapshot")
	return nil
}

func (p *Policy) Reconcile(ctx *trimtab.Context, req trimtab.Request) (*trimtab.Plan, error) {
	probe, err := probes.Get(ctx, req.Key)
	if err != nil {
		return nil, trimtab.IgnoreNotFound(err)
	}
	p.calls++
	var seen members
	switch probe.Spec.Do {
	case "count":
		seen = members{"calls": p.calls}
	case "draw":
		seen = draw()
	case "log":
		log.Print("from log")
		slog.With("key", req.Key).WithGroup("g").Warn("from slog", "text", "a b=c", "bad", "\xff")
	case "panic":
		probe.Labels["nil"] = "map"
	case "allocate":
		seen = allocate()
	case "list":
		_, err = configMaps.List(ctx)
	case "churn":
		seen = churn(ctx, req.Key)
	}
	return trimtab.NewPlan(ctx).SetStatus(probe, members{"seen": seen}), err
}

func draw() members {
	order := ""
	for digit := range map[string]bool{"1": true, "2": true, "3": true, "4": true, "5": true} {
		order += digit
	}
	return members{
		"now":    time.Now().UTC(),
		"crypto": cryptorand.Text(),
		"old":    strconv.FormatUint(oldrand.Uint64(), 16),
		"new":    strconv.FormatUint(rand.Uint64(), 16),
		"order":  order,
	}
}

var (
	texts    []byte
	pointers []*byte
)

// allocate takes about 1 MiB, in many sizes. That must neither start the collector nor grow the memory.
func allocate() members {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for size := 8; size < 1024; size += 16 {
		for range 16 {
			texts, pointers = make([]byte, size), make([]*byte, size/8)
		}
	}
	texts = make([]byte, 100_000)
	runtime.ReadMemStats(&after)
	runtime.KeepAlive(texts)
	runtime.KeepAlive(pointers)
	return members{"collections": after.NumGC - before.NumGC, "grown": after.Sys - before.Sys}
}

// churn has goroutines sleep, log and make garbage while the host hands over objects, whose text must stay intact.
func churn(ctx *trimtab.Context, key trimtab.Key) members {
	var workers sync.WaitGroup
	for range 4 {
		workers.Add(1)
		go func() {
			defer workers.Done()
			for range 50 {
				texts = []byte(strings.Repeat("x", 50_000))
				slog.Debug("churning")
				time.Sleep(time.Millisecond)
			}
		}()
	}
	var kept []*trimtab.Object
	for range 300 {
		found, err := configMaps.List(ctx, trimtab.InNamespace(key.Namespace))
		if err != nil {
			panic(err)
		}
		kept, texts = append(kept, found...), make([]byte, 100_000)
		runtime.Gosched()
	}
	workers.Wait()
	intact := 0
	for _, object := range kept {
		if string(object.Raw("data.name")) == strconv.Quote(object.Name()) {
			intact++
		}
	}
	return members{"intact": intact}
}
