package netlab

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"oxide-ccm/test/netlab/echo"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

// Connection is one flow that stays open until the test ends.
type Connection struct {
	conn net.Conn
	lab  *Lab
}

// Connect opens a flow to a target that is known to answer.
func (c *Client) Connect(target Target) *Connection {
	t := c.lab.T
	t.Helper()
	c.lab.OK(c.lab.sync())
	conn := fixture.Must(c.dial(target, nextSourcePort(), testbed.DefaultTimeout))(t)
	t.Cleanup(func() { _ = conn.Close() })
	return &Connection{conn: conn, lab: c.lab}
}

// Ask sends a request on the flow, under the simulator's attachments and rules as they are now.
func (c *Connection) Ask(timeout time.Duration) (echo.Reply, error) {
	c.lab.T.Helper()
	c.lab.OK(c.lab.sync())
	return ask(c.conn, timeout)
}

// AwaitFirstReplies opens a flow to each target every 50 ms, until each has reached
// its backend, and returns when each first did. Unlike Probe, it does not wait for
// a lost flow to time out, so the times show when an outage ended.
func (c *Client) AwaitFirstReplies(ctx context.Context, backends map[Target]string) map[Target]time.Time {
	c.lab.T.Helper()
	var (
		flows sync.WaitGroup
		lock  sync.Mutex
		first = map[Target]time.Time{}
	)
	defer flows.Wait()
	try := func(target Target) {
		reply, _ := c.askOnce(target, nextSourcePort()) // A failure has no backend.
		lock.Lock()
		defer lock.Unlock()
		if reply.Backend == backends[target] && first[target].IsZero() {
			first[target] = time.Now()
		}
	}
	fixture.Must(testbed.Poll(ctx, fmt.Sprintf("no target to be silent for %s", c.IP), func(context.Context) (silent []string, err error) {
		if err := c.lab.sync(); err != nil {
			return nil, err
		}
		lock.Lock()
		defer lock.Unlock()
		for target := range backends {
			if first[target].IsZero() {
				silent = append(silent, target.String())
				flows.Go(func() { try(target) })
			}
		}
		return silent, nil
	}, func(silent []string) bool { return len(silent) == 0 }))(c.lab.T)
	return first
}
