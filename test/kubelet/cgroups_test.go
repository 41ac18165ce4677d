package kubelet

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"oxide-ccm/test/netlab"
	"oxide-ccm/test/testbed/fixture"
)

const cgroupRoot = "/sys/fs/cgroup"

// removeCgroups waits for its input to close. Killed containers take a moment to leave.
const removeCgroups = `read -r _
for cgroup; do
  for _ in $(seq 300); do
    [ -d "$cgroup" ] || break
    find "$cgroup" -depth -type d -delete 2>/dev/null || sleep 0.1
  done
done`

// newCgroups makes an empty cgroup in each hierarchy, for the node to take as its root.
func newCgroups(t *testing.T) (cgroups []string) {
	for _, parent := range parentCgroups(t) {
		cgroup, err := os.MkdirTemp(parent, "oxide-ccm-test-")
		if err != nil {
			netlab.Unavailable(t, "root may not make a cgroup here: %v", err)
		}
		removeAfterwards(t, cgroup)
		cgroups = append(cgroups, cgroup)

		// In version 1, a new cpuset has no CPUs and so admits no process.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, err := os.ReadFile(filepath.Join(parent, file)); err == nil && !unified() {
				require.NoError(t, os.WriteFile(filepath.Join(cgroup, file), value, 0))
			}
		}
	}
	return cgroups
}

// removeAfterwards leaves the work to another process, so that it is done after
// a timeout or Ctrl-C too.
func removeAfterwards(t *testing.T, cgroup string) {
	remover := exec.Command("sh", "-c", removeCgroups, "sh", cgroup)
	remover.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input := fixture.Must(remover.StdinPipe())(t)
	require.NoError(t, remover.Start())
	t.Cleanup(func() {
		assert.NoError(t, input.Close())
		assert.NoError(t, remover.Wait())
		assert.NoDirExists(t, cgroup)
	})
}

// unified reports whether the machine has only cgroup version 2.
func unified() bool {
	_, err := os.Stat(filepath.Join(cgroupRoot, "cgroup.controllers"))
	return err == nil
}

// parentCgroups returns this process's cgroup in each mounted hierarchy.
func parentCgroups(t *testing.T) (parents []string) {
	for line := range strings.Lines(readFile(t, "/proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		controllers, path := fields[1], fields[2]
		if unified() {
			if controllers == "" {
				return []string{delegatingAncestor(t, filepath.Join(cgroupRoot, path))}
			}
			continue
		}
		hierarchy := filepath.Join(cgroupRoot, strings.TrimPrefix(controllers, "name="))
		if controllers == "" {
			hierarchy = filepath.Join(cgroupRoot, "unified")
		}
		if _, err := os.Stat(hierarchy); err == nil {
			parents = append(parents, filepath.Join(hierarchy, path))
		}
	}
	return parents
}

// delegatingAncestor finds the nearest cgroup whose children get the controllers
// that the kubelet needs. In version 2, one that holds processes gives them none.
func delegatingAncestor(t *testing.T, cgroup string) string {
	needed := []string{"cpu", "cpuset", "memory", "pids"}
	for ; strings.HasPrefix(cgroup, cgroupRoot); cgroup = filepath.Dir(cgroup) {
		given := strings.Fields(readFile(t, filepath.Join(cgroup, "cgroup.subtree_control")))
		if !slices.ContainsFunc(needed, func(controller string) bool { return !slices.Contains(given, controller) }) {
			return cgroup
		}
	}
	netlab.Unavailable(t, "no cgroup above this process has %v in its cgroup.subtree_control", needed)
	return ""
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	return string(fixture.Must(os.ReadFile(path))(t))
}
