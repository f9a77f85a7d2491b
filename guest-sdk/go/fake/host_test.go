package fake

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestWhereTheHostIsLookedFor(t *testing.T) {
	project, bin := t.TempDir(), t.TempDir()
	write := func(path, text string) {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o755)); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(want string, wantErr error) {
		t.Helper()
		if got, err := findHost(); got != want || !errors.Is(err, wantErr) {
			t.Errorf("got %q, %v; want %q, %v", got, err, want, wantErr)
		}
	}
	write(filepath.Join(project, "below", "file"), "")
	t.Chdir(filepath.Join(project, "below"))
	t.Setenv("TRIMTAB_BIN", "")
	t.Setenv("PATH", bin)
	expect("", errNoHost)

	maker := filepath.Join(project, "maker")
	write(filepath.Join(project, ".trimtab", "host"), maker+"\n")
	expect("", errNoHost)
	write(maker, "")
	expect(maker, nil)

	write(filepath.Join(bin, "trimtab"), "")
	expect(filepath.Join(bin, "trimtab"), nil)

	t.Setenv("TRIMTAB_BIN", "named")
	expect("named", nil)
}
