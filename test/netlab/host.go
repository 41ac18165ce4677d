// Package netlab carries real IPv4 packets between network namespaces, under
// the simulator's floating IPs and firewall rules.
//
//	client -- rack (NAT, VPC firewall, control plane) -- node -- pod
//
// The namespaces have no names and no link to the machine's own network. Only
// the test process holds them, so they go with it however it ends.
package netlab

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

// Host is a network namespace with one address.
type Host struct {
	testbed.Network
	IP   string
	path string
}

func newHost(t testing.TB, ip string) *Host {
	t.Helper()
	namespace := fixture.Must(unshareNetwork())(t)
	t.Cleanup(func() { _ = namespace.Close() })
	path := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), namespace.Fd())
	host := &Host{Network: testbed.Netns(path), IP: ip, path: path}
	host.configure(t, "link set lo up")
	require.NoError(t, host.Do(func() error { return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0) }))
	return host
}

func unshareNetwork() (namespace *os.File, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		// Never unlocked, so that Go discards the thread rather than reuse it.
		runtime.LockOSThread()
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			namespace, err = os.Open("/proc/thread-self/ns/net")
		}
	}()
	<-done
	return namespace, err
}

// Do calls do inside the namespace. Sockets that it opens stay there.
func (h *Host) Do(do func() error) error { return testbed.InNetns(h.path, do) }

// run ignores the test's context, which has ended by the time of a cleanup.
func (h *Host) run(stdin, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), testbed.DefaultTimeout)
	defer cancel()
	result, err := testbed.Command{Argv: h.Argv(program, args...)}.Run(ctx, stdin)
	return result.Stdout, err
}

// configure runs ip(8) commands.
func (h *Host) configure(t testing.TB, commands ...string) {
	t.Helper()
	_, err := h.run(strings.Join(commands, "\n")+"\n", "ip", "-batch", "-")
	require.NoError(t, err, commands)
}

// addLeaf makes a host that sends everything through h, over h's device of the
// given name. As in a VPC, no two hosts share a segment, so h sees every packet.
func (h *Host) addLeaf(t testing.TB, device, ip string) *Host {
	t.Helper()
	leaf := newHost(t, ip)
	h.configure(t,
		fmt.Sprintf("link add %s type veth peer name eth0 netns %s", device, leaf.path),
		fmt.Sprintf("address add %s/32 dev %s", h.IP, device),
		fmt.Sprintf("link set %s up", device),
		fmt.Sprintf("route add %s/32 dev %s", ip, device))
	// The kernel takes its time over a dead namespace, and the next test wants the name.
	t.Cleanup(func() { h.configure(t, "link delete "+device) })
	leaf.configure(t,
		fmt.Sprintf("address add %s/32 dev eth0", ip),
		"link set eth0 up",
		fmt.Sprintf("route add default via %s dev eth0 onlink", h.IP))
	return leaf
}
