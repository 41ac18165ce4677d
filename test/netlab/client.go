package netlab

import (
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/netlab/echo"
	"oxide-ccm/test/testbed/fixture"
)

const (
	probeTimeout    = 500 * time.Millisecond
	firstSourcePort = 2000
	sourcePorts     = 60000
)

// probes gives each probe its own source port, so that none meets an earlier one's connection tracking.
var probes atomic.Int32

func nextSourcePort() int { return firstSourcePort + int(probes.Add(1))%sourcePorts }

// Target is somewhere to send a probe.
type Target struct {
	Protocol corev1.Protocol
	IP       string
	Port     int32
}

// TCP returns a TCP Target.
func TCP(ip string, port int32) Target { return Target{corev1.ProtocolTCP, ip, port} }

// UDP returns a UDP Target.
func UDP(ip string, port int32) Target { return Target{corev1.ProtocolUDP, ip, port} }

func (t Target) String() string { return fmt.Sprintf("%s %s", t.Protocol, t.address()) }

func (t Target) address() string { return net.JoinHostPort(t.IP, fmt.Sprint(t.Port)) }

// Outcome is what became of one probe.
type Outcome struct {
	// Reply is empty if there was none, and Failure then says why.
	echo.Reply
	Failure string
	// Firewalled means that the VPC firewall dropped it, so it never reached a node.
	Firewalled bool
}

// Client sends probes from one host.
type Client struct {
	*Host
	lab *Lab
}

// AddClient makes a host outside the VPC, with at most one address of each family.
func (l *Lab) AddClient(ips ...string) *Client {
	l.T.Helper()
	l.clients++
	return &Client{Host: l.Rack.addLeaf(l.T, fmt.Sprintf("client%d", l.clients), ips...), lab: l}
}

// Client sends probes from the node itself.
func (n *Node) Client() *Client { return &Client{Host: n.Host, lab: n.lab} }

// Probe opens one new flow, under the simulator's attachments and rules as they are now.
func (c *Client) Probe(target Target) (outcome Outcome, err error) {
	if err := c.lab.sync(); err != nil {
		return outcome, err
	}
	sourcePort := nextSourcePort()
	var failure error
	if outcome.Reply, failure = c.askOnce(target, sourcePort); failure != nil {
		outcome.Failure = failure.Error()
		outcome.Firewalled, err = c.lab.Rack.dropped(c.IPLike(target.IP), sourcePort)
	}
	return outcome, err
}

func (c *Client) askOnce(target Target, sourcePort int) (echo.Reply, error) {
	conn, err := c.dial(target, sourcePort, probeTimeout)
	if err != nil {
		return echo.Reply{}, err
	}
	defer conn.Close()
	return ask(conn, probeTimeout)
}

func (c *Client) dial(target Target, sourcePort int, timeout time.Duration) (conn net.Conn, err error) {
	source := netip.AddrPortFrom(netip.MustParseAddr(c.IPLike(target.IP)), uint16(sourcePort))
	dialer := net.Dialer{Timeout: timeout, LocalAddr: net.TCPAddrFromAddrPort(source)}
	if target.Protocol == corev1.ProtocolUDP {
		dialer.LocalAddr = net.UDPAddrFromAddrPort(source)
	}
	err = c.Do(func() (err error) {
		conn, err = dialer.Dial(strings.ToLower(string(target.Protocol)), target.address())
		return err
	})
	return conn, err
}

func ask(conn net.Conn, timeout time.Duration) (reply echo.Reply, err error) {
	if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return reply, err
	}
	if _, err := conn.Write([]byte{0}); err != nil {
		return reply, err
	}
	err = json.NewDecoder(conn).Decode(&reply)
	return reply, err
}

// Await probes until the outcome is wanted.
func (c *Client) Await(target Target, what string, wanted func(Outcome) bool) Outcome {
	c.lab.T.Helper()
	return fixture.Await(c.lab.Env, fmt.Sprintf("%s to %s %s", c.IP, target, what),
		func() (Outcome, error) { return c.Probe(target) }, wanted)
}

// AwaitReply waits until the named backend answers.
func (c *Client) AwaitReply(target Target, backend string) echo.Reply {
	c.lab.T.Helper()
	return c.Await(target, "to reach "+backend, func(outcome Outcome) bool { return outcome.Backend == backend }).Reply
}

// AwaitFirewalled waits until the VPC firewall drops a probe.
func (c *Client) AwaitFirewalled(target Target) {
	c.lab.T.Helper()
	c.Await(target, "to be dropped by the VPC firewall", func(outcome Outcome) bool { return outcome.Firewalled })
}

// Hold probes for the whole period, and fails on an outcome that is not wanted.
func (c *Client) Hold(target Target, what string, period time.Duration, wanted func(Outcome) bool) {
	c.lab.T.Helper()
	fixture.Hold(c.lab.Env, fmt.Sprintf("%s to %s %s", c.IP, target, what), period,
		func() (Outcome, error) { return c.Probe(target) }, wanted)
}
