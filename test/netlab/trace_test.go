package netlab

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const lost = -1

func at(milliseconds int) time.Time { return time.UnixMilli(int64(milliseconds)) }

// traceOf has a datagram every 10 ms from 0, answered at the given times.
func traceOf(answers ...int) (trace Trace) {
	for i, answer := range answers {
		exchange := Exchange{Sent: at(10 * i)}
		if answer != lost {
			exchange.Answered = at(answer)
		}
		trace = append(trace, exchange)
	}
	return trace
}

func TestLongestGap(t *testing.T) {
	for name, test := range map[string]struct {
		trace     Trace
		gap, lost int
	}{
		"steady":               {traceOf(1, 11, 21), 10, 0},
		"one outage":           {traceOf(1, lost, lost, 31, 41), 30, 2},
		"the longer of two":    {traceOf(1, lost, 21, lost, lost, lost, 61), 40, 4},
		"late but not lost":    {traceOf(1, 50, 51, 52), 49, 0},
		"replies out of order": {traceOf(1, 45, 21, 31, 41), 20, 0},
		"silent at first":      {traceOf(lost, lost, lost, 31, 41), 31, 3},
		"never recovers":       {traceOf(1, 11, lost, lost, lost), 29, 3},
		"never answers":        {traceOf(lost, lost, lost), 20, 3},
	} {
		assert.Equal(t, time.Duration(test.gap)*time.Millisecond, test.trace.LongestGap(), name)
		assert.Equal(t, test.lost, test.trace.Lost(), name)
	}
}

func TestFirstReplyAvoiding(t *testing.T) {
	trace := traceOf(1, lost, 45, 31)
	trace[0].Via, trace[2].Via, trace[3].Via = "old", "new", "new"
	assert.Equal(t, at(31), trace.FirstReplyAvoiding("old"))
	assert.Equal(t, at(1), trace.FirstReplyAvoiding(""))
	assert.Zero(t, trace[:2].FirstReplyAvoiding("old"))
}
