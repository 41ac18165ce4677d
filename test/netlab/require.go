package netlab

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// Require ends the test unless this machine can make network namespaces and
// has these programs on PATH, besides those that the lab itself runs.
func Require(t testing.TB, programs ...string) {
	t.Helper()
	if os.Geteuid() != 0 {
		Unavailable(t, "it needs root, to make network namespaces")
	}
	for _, program := range append([]string{"ip", "nsenter", "nft"}, programs...) {
		if _, err := exec.LookPath(program); err != nil {
			Unavailable(t, "%s is not on PATH (on Debian, `.ci/run install` installs it)", program)
		}
	}
	namespace, err := unshareNetwork()
	if err != nil {
		Unavailable(t, "root may not make a network namespace here: %v", err)
	}
	_ = namespace.Close()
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
