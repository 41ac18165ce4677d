package netlab

import (
	"slices"
	"time"
)

// Exchange is one datagram of a Stream, and its reply.
type Exchange struct {
	// Answered is zero if no reply came.
	Sent, Answered time.Time
	// Via is the source that the backend saw. With the Cluster policy and a pod elsewhere, that is the holder.
	Via string
}

// Trace is a Stream's exchanges with one target, in the order sent. It has at least one.
type Trace []Exchange

// LongestGap is the longest time without a reply. Silence at either end counts,
// from the first datagram or up to the last.
func (t Trace) LongestGap() (longest time.Duration) {
	moments := []time.Time{t[0].Sent}
	for _, exchange := range t {
		if !exchange.Answered.IsZero() {
			moments = append(moments, exchange.Answered)
		}
	}
	slices.SortFunc(moments, time.Time.Compare)
	moments = append(moments, t[len(t)-1].Sent)
	for i, moment := range moments[1:] {
		longest = max(longest, moment.Sub(moments[i]))
	}
	return longest
}

// Lost counts the datagrams that got no reply.
func (t Trace) Lost() (lost int) {
	for _, exchange := range t {
		if exchange.Answered.IsZero() {
			lost++
		}
	}
	return lost
}

// FirstReplyAvoiding is when a reply first came by another way than via. It is zero if none did.
func (t Trace) FirstReplyAvoiding(via string) (first time.Time) {
	for _, exchange := range t {
		if !exchange.Answered.IsZero() && exchange.Via != via && (first.IsZero() || exchange.Answered.Before(first)) {
			first = exchange.Answered
		}
	}
	return first
}
