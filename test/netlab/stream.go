package netlab

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"oxide-ccm/test/netlab/echo"
	"oxide-ccm/test/testbed"
)

// followInterval is how often the rack looks at the simulator while a Stream runs.
const followInterval = 5 * time.Millisecond

// Stream is steady UDP traffic to some targets. Each datagram is a new flow,
// since connection tracking would keep an old one on the path that it first took.
type Stream struct {
	lab     *Lab
	targets []netip.AddrPort
	end     context.CancelFunc
	running sync.WaitGroup

	mutex  sync.Mutex
	traces []Trace
	lags   []time.Duration
	err    error
}

// Recording is what a Stream saw.
type Recording struct {
	// Traces are in the order of the targets.
	Traces []Trace
	// Lags are how long the rack took over each change that it copied from the simulator.
	Lags []time.Duration
}

// StartStream sends a datagram to each target every interval, and keeps the rack in
// step with the simulator, until Stop. No other probe may be sent meanwhile.
func (c *Client) StartStream(interval time.Duration, targets ...Target) *Stream {
	c.lab.T.Helper()
	c.lab.OK(c.lab.sync())
	ctx, end := context.WithCancel(c.lab.T.Context())
	s := &Stream{lab: c.lab, end: end, traces: make([]Trace, len(targets))}
	for _, target := range targets {
		s.targets = append(s.targets, netip.MustParseAddrPort(target.address()))
	}
	c.lab.T.Cleanup(s.running.Wait)
	s.running.Go(func() { s.fail(every(ctx, followInterval, s.follow)) })
	s.running.Go(func() { s.fail(c.Do(func() error { return every(ctx, interval, s.send) })) })
	return s
}

func every(ctx context.Context, interval time.Duration, do func() error) error {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		if err := do(); err != nil {
			return err
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *Stream) fail(err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.err = errors.Join(s.err, err)
}

func (s *Stream) follow() error {
	began, before := time.Now(), s.lab.ruleset
	err := s.lab.sync()
	if s.lab.ruleset != before {
		s.lags = append(s.lags, time.Since(began))
	}
	return err
}

// send makes one round, from one new source port.
func (s *Stream) send() error {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{Port: nextSourcePort()})
	if err != nil {
		return err
	}
	s.mutex.Lock()
	round, now := len(s.traces[0]), time.Now()
	for i := range s.traces {
		s.traces[i] = append(s.traces[i], Exchange{Sent: now})
	}
	s.mutex.Unlock()
	s.running.Go(func() { s.fail(s.receive(conn, round)) })
	for _, target := range s.targets {
		if _, err := conn.WriteToUDPAddrPort([]byte{0}, target); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stream) receive(conn *net.UDPConn, round int) error {
	defer conn.Close()
	if err := conn.SetReadDeadline(time.Now().Add(probeTimeout)); err != nil {
		return err
	}
	message := make([]byte, 256)
	for range s.targets {
		length, from, err := conn.ReadFromUDPAddrPort(message)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return nil
		}
		answered := time.Now()
		var reply echo.Reply
		if err = errors.Join(err, json.Unmarshal(message[:length], &reply)); err != nil {
			return err
		}
		// A reply from any other address would be no use to a real client either.
		if i := slices.Index(s.targets, netip.AddrPortFrom(from.Addr().Unmap(), from.Port())); i >= 0 {
			s.mutex.Lock()
			s.traces[i][round].Answered, s.traces[i][round].Via = answered, reply.Client
			s.mutex.Unlock()
		}
	}
	return nil
}

// AwaitRepliesAvoiding waits until each target has answered by another way than via. With "", any way will do.
func (s *Stream) AwaitRepliesAvoiding(ctx context.Context, via string) error {
	_, err := testbed.Poll(ctx, "replies from each target", func(context.Context) (silent []string, err error) {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		for i, trace := range s.traces {
			if trace.FirstReplyAvoiding(via).IsZero() {
				silent = append(silent, s.targets[i].String())
			}
		}
		return silent, s.err
	}, func(silent []string) bool { return len(silent) == 0 })
	return err
}

// Stop ends the stream, and waits for the replies that are still due.
func (s *Stream) Stop() Recording {
	s.lab.T.Helper()
	s.end()
	s.running.Wait()
	s.lab.OK(s.err)
	return Recording{Traces: s.traces, Lags: s.lags}
}
