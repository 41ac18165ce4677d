package netlab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// Check says why not, unless this machine can make network namespaces and
// has these programs on PATH, besides those that the lab itself runs.
func Check(programs ...string) error {
	if os.Geteuid() != 0 {
		return errors.New("it needs root, to make network namespaces")
	}
	for _, program := range append([]string{"ip", "nsenter", "nft"}, programs...) {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is not on PATH (on Debian, `.ci/run install` installs it)", program)
		}
	}
	namespace, err := unshareNetwork()
	if err != nil {
		return fmt.Errorf("root may not make a network namespace here: %w", err)
	}
	return namespace.Close()
}

// Require ends the test unless Check passes.
func Require(t testing.TB, programs ...string) {
	t.Helper()
	if err := Check(programs...); err != nil {
		Unavailable(t, "%v", err)
	}
}

// Unavailable skips the test for want of something on this machine. In CI it fails the test.
func Unavailable(t testing.TB, format string, args ...any) {
	t.Helper()
	message := "this test cannot run: " + fmt.Sprintf(format, args...)
	if os.Getenv("CI") == "true" {
		t.Fatal(message)
	}
	t.Skip(message)
}
