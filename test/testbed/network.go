package testbed

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

const loopback = "127.0.0.1"

// Network says where programs run and how to reach them. The zero value is
// this process's own network.
type Network struct {
	// Prefix goes in front of each command line. It must exec the program
	// rather than fork it, or signals would miss.
	Prefix []string
	// Dial opens connections to those programs.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Argv returns the command line that runs a program on this network.
func (n Network) Argv(program string, args ...string) []string {
	return slices.Concat(n.Prefix, []string{program}, args)
}

// Netns returns the Network of the namespace at path, such as /run/netns/NAME
// or /proc/PID/ns/net. Its loopback device must be up. Dial takes IP addresses
// only: Go resolves names on other threads, outside the namespace.
func Netns(path string) Network {
	return Network{
		Prefix: []string{"nsenter", "--net=" + path},
		Dial: func(ctx context.Context, network, address string) (conn net.Conn, err error) {
			err = InNetns(path, func() (err error) {
				conn, err = new(net.Dialer).DialContext(ctx, network, address)
				return err
			})
			return conn, err
		},
	}
}

// InNetns calls do on a thread inside the namespace at path. Sockets that it
// opens stay in that namespace.
func InNetns(path string, do func() error) error {
	namespace, err := os.Open(path)
	if err != nil {
		return err
	}
	defer namespace.Close()

	result := make(chan error)
	go func() {
		// Never unlocked, so that Go discards the thread rather than reuse it.
		runtime.LockOSThread()
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			result <- fmt.Errorf("entering %s: %w", path, err)
			return
		}
		result <- do()
	}()
	return <-result
}

// portsGiven keeps a port from being handed out again before its first taker has bound it.
var portsGiven sync.Map

// FreePort returns a TCP port that nothing on loopback is using. It is below the
// kernel's ephemeral range, where any socket could take it before its server starts.
func FreePort() (port int, err error) {
	const first, count = 12000, 18000
	for range 1000 {
		port = first + rand.IntN(count)
		if _, given := portsGiven.LoadOrStore(port, true); given {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(port))); err == nil {
			return port, listener.Close()
		}
	}
	return 0, errors.Join(errors.New("found no free port"), err)
}
