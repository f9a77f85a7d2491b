package main

// These tests run the compiled module. scripts/check-go builds it, and sets TRIMTAB_BIN.

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const module = "../../target/policies/probe-go.wasm"

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// directory returns a new one with these files.
func directory(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func runCases(t *testing.T, cases string, reuse bool, flags ...string) (string, error) {
	manifest := strings.Replace(read(t, "controller.yaml"), "reuse: false", fmt.Sprint("reuse: ", reuse), 1)
	root := directory(t, map[string]string{"probe-go.wasm": read(t, module), "controller.yaml": manifest, "cases.yaml": cases})
	output, err := exec.Command(os.Getenv("TRIMTAB_BIN"), append([]string{"test", root}, flags...)...).CombinedOutput()
	return string(output), err
}

func TestTheCasesPass(t *testing.T) {
	if output, err := runCases(t, read(t, "cases.yaml"), false); err != nil {
		t.Error(err, output)
	}
}

func oneCase(do, steps string) string {
	return `{apiVersion: trimtab.dev/v1alpha1, kind: Test, metadata: {name: a}, spec: {manifest: controller.yaml, given: [
  {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {name: a, load: ` + strings.Repeat("x", 500_000) + `}},
  {apiVersion: example.com/v1, kind: Probe, metadata: {name: p}, spec: {do: ` + do + `}}], steps: [` + steps + `]}}`
}

// Together the calls are handed twice the limit on memory.
func TestAReusedInstanceLeaksNothing(t *testing.T) {
	if output, err := runCases(t, oneCase("list", strings.Repeat("{reconcile: p, expect: {outcome: done}},", 260)), true); err != nil {
		t.Error(err, output)
	}
}

// Only a case that fails shows the log.
func TestLogsReachTheHost(t *testing.T) {
	for do, lines := range map[string][]string{
		"log":   {"from log", "from slog key=default/p g.text="},
		"panic": {"panicked at main.go:", "main.(*Policy).Reconcile main.go:"},
	} {
		output, _ := runCases(t, oneCase(do, "{reconcile: p, expect: {outcome: giveUp}}"), false)
		for _, line := range lines {
			if !strings.Contains(output, line) {
				t.Errorf("%q is not in %s", line, output)
			}
		}
	}
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// replay makes a recording of these calls, each with a time and a seed of its own and with an empty plan. It returns
// how the replay of each differs from that, which is all that the policy planned.
func replay(t *testing.T, calls []string, flags ...string) map[string]string {
	const probe = `"apiVersion":"example.com/v1","kind":"Probe"`
	wasm := read(t, module)
	controller := `{"format":1,"host":"0.1.0","name":"probe","secrets":false,"sources":[{"section":"for",` + probe + `,
		"namespaced":true,"statusSubresource":true,"namespaces":[],"labels":"","fieldSelector":"","cache":true,"fields":null}],
		"policies":{"probe":{"module":"` + digest(wasm) + `","memoryBytes":67108864,"timeMs":60000,
		"context":{"config":{},"for":{` + probe + `},"readable":[{` + probe + `}],"roles":["reconciler"],"shown":[]}}}}`
	var lines strings.Builder
	for _, name := range calls {
		do, _, _ := strings.Cut(name, "-")
		object := fmt.Sprintf(`{%s,"metadata":{"namespace":"a","name":%q,"uid":"u"},"spec":{"do":%q}}`, probe, name, do)
		record := fmt.Sprintf(`{"controller":%q,"time":"2026-01-01T00:00:00Z","occasion":{"reconcile":{"key":"a/%s","object":%s,`+
			`"attempt":{}}},"decisions":[{"policy":"probe","role":"reconciler","nowMs":%d,"seed":%q,"reads":[],`+
			`"result":{"plan":{"actions":[],"keepGoing":false,"outcome":"done"}}}]}`,
			digest(controller), name, object, timeOf(name).UnixMilli(), digest(name))
		fmt.Fprintf(&lines, `{"format":1,"id":%q,"record":%s}`+"\n", digest(record)[:12], record)
	}
	root := directory(t, map[string]string{
		"modules/" + digest(wasm) + ".wasm":           wasm,
		"controllers/" + digest(controller) + ".json": controller,
		"records-00000001.jsonl":                      lines.String(),
	})
	output, err := exec.Command(os.Getenv("TRIMTAB_BIN"), append([]string{"replay", root, "--list", "-o", "json"}, flags...)...).Output()
	var report struct {
		Different int
		Records   []struct {
			Object      string
			Differences json.RawMessage
		}
	}
	if json.Unmarshal(output, &report) != nil || report.Different != len(calls) {
		t.Fatal(err, string(output))
	}
	planned := map[string]string{}
	for _, record := range report.Records {
		planned[strings.TrimPrefix(record.Object, "Probe a/")] = string(record.Differences)
	}
	return planned
}

func timeOf(name string) time.Time {
	return time.Date(2026, 1, 1, 0, 0, int(name[len(name)-1]), 0, time.UTC)
}

func TestAReplayDependsOnItsRecordAlone(t *testing.T) {
	calls := []string{"draw-1", "log-1", "draw-2", "panic-1", "draw-3"}
	first := replay(t, calls)
	slices.Reverse(calls)
	for _, flags := range [][]string{nil, {"--no-rewind"}} {
		if again := replay(t, calls, flags...); !maps.Equal(first, again) {
			t.Errorf("with %v, %v became %v", flags, first, again)
		}
	}

	drawn := map[any]bool{}
	for _, name := range []string{"draw-1", "draw-2", "draw-3"} {
		var differences []struct{ Fields []struct{ Path, After any } }
		if err := json.Unmarshal([]byte(first[name]), &differences); err != nil {
			t.Fatal(err)
		}
		for _, field := range differences[0].Fields {
			switch field.Path {
			case "body.status.seen.crypto", "body.status.seen.old", "body.status.seen.new":
				drawn[field.After] = true
			}
		}
		if !strings.Contains(first[name], timeOf(name).Format(time.RFC3339)) {
			t.Errorf("%s has another time: %s", name, first[name])
		}
	}
	if len(drawn) != 9 {
		t.Errorf("three generators in three calls drew %v", drawn)
	}
}
