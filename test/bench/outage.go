package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"oxide-ccm/test/netlab"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

// skipped is this machine's doing.
const skipped verdict = "SKIPPED"

// site is a control plane in namespaces of its own, for one address mode and one latency.
type site struct {
	mode    addressMode
	latency time.Duration
	rack    *netlab.Rack
	account testbed.Account
}

func (s site) String() string { return fmt.Sprintf("%s, %s", s.mode.name, s.latency) }

// outage measures what a client sees of each fault, in packets through kube-proxy.
func (b *bench) outage(ctx context.Context) error {
	faults, sites, err := outageFlags.selection()
	if err != nil {
		return err
	}
	obstacle := netlab.Check()
	if !b.ours {
		obstacle = errors.New("it runs the binary with this project's chart, and the binary is not this project's")
	}
	if obstacle != nil {
		b.report.add(row{Work: "outage", Verdict: skipped})
		b.report.note("The outage scenario is left out: %v.", obstacle)
		return nil
	}
	return fixture.Standalone(ctx, "outage", func(t testing.TB) {
		for i := range sites {
			sites[i].rack = netlab.NewRack(t, testbed.ClusterOptions{})
			sites[i].account = fixture.Must(sites[i].rack.Cluster.InstallChart(ctx, fixture.Release))(t)
		}
		var lags []time.Duration
		for _, f := range faults {
			chart := fixture.Must(renderChart(ctx, sites[0].rack.Cluster, f))(t)
			for i, result := range b.atEachSite(ctx, f, chart, sites) {
				if err := b.reportOutage(f, sites[i], result); err != nil {
					t.Errorf("%s, %s: %v", f.name, sites[i], err)
				}
				lags = append(lags, result.lags...)
			}
		}
		b.noteOutageMethod(faults, lags)
	})
}

// atEachSite runs the sites side by side, since they mostly wait, unless the fault keeps the machine busy.
func (b *bench) atEachSite(ctx context.Context, f fault, chart chartOutput, sites []site) []outageResult {
	results := make([]outageResult, len(sites))
	var running sync.WaitGroup
	for i, s := range sites {
		running.Go(func() {
			results[i].err = fixture.Standalone(ctx, fmt.Sprintf("%s, %s", f.name, s), func(t testing.TB) {
				b.newOutageLab(t, s, f, chart).measure(&results[i])
			})
		})
		if f.fullHolder || outageFlags.inTurn {
			running.Wait()
		}
	}
	running.Wait()
	return results
}

func (b *bench) reportOutage(f fault, s site, result outageResult) error {
	work := fmt.Sprintf("%s (%s)", f.title, s)
	switch {
	case result.err != nil:
		b.report.add(row{Work: work, Verdict: failed})
	case result.unable != nil:
		b.report.add(row{Work: work, Verdict: unable})
		b.report.note("%s: %v.", work, result.unable)
	default:
		for _, line := range f.rows(result) {
			line.Work = work + ": " + line.Work
			b.report.add(line)
		}
	}
	return result.err
}

func (b *bench) noteOutageMethod(faults []fault, lags []time.Duration) {
	if len(lags) > 0 {
		seconds := each(lags, time.Duration.Seconds)
		b.report.note("Outages are timed with a datagram every %s. The lab takes %.0f ms (worst %.0f) to copy an attach or a detach into its rules, for the floor too.",
			outageFlags.interval, 1000*median(seconds), 1000*slices.Max(seconds))
	}
	for _, f := range faults {
		if f.note != "" {
			b.report.note("%s: %s", f.title, f.note)
		}
	}
}
