package main

import (
	"context"
	"errors"
	"fmt"
	"log"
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

// labScenario is work in real packets through kube-proxy. It reports its own failures to t.
type labScenario struct {
	name string
	run  func(b *bench, t testing.TB, sites []site)
}

func (s labScenario) String() string { return s.name }

var labScenarios = []labScenario{
	{"outage", striking(outageFlags.chosenFaults)},
	{"full-holder", striking(fullHolderFaults)},
	{"udp-flows", striking(flowFaults)},
	{"backend-dies", striking(backendFaults)},
	{"api-dies", striking(apiServerFaults)},
	{"drain", planned(drainWork)},
	{"rollout", planned(rolloutWork)},
	{"change", planned(changeWork)},
	{"slow-holder", (*bench).slowHolder},
}

// inLab measures what clients see, in those of labScenarios that are wanted.
func (b *bench) inLab(ctx context.Context) error {
	_, sites, err := outageFlags.selection()
	if err != nil {
		return err
	}
	obstacle := netlab.Check("ss", "chrt")
	if !b.ours {
		obstacle = errors.New("they run the binary with this project's chart, and the binary is not this project's")
	}
	if obstacle != nil {
		b.report.add(row{Work: labName, Verdict: skipped})
		b.report.note("The scenarios with packets are left out: %v.", obstacle)
		return nil
	}
	return fixture.Standalone(ctx, labName, func(t testing.TB) {
		for i := range sites {
			sites[i].rack = netlab.NewRack(t, testbed.ClusterOptions{})
			sites[i].account = fixture.Must(sites[i].rack.Cluster.InstallChart(ctx, fixture.Release))(t)
		}
		for _, scenario := range labScenarios {
			if began := time.Now(); b.wants(scenario.name) && ctx.Err() == nil {
				scenario.run(b, t, sites)
				log.Printf("%s took %s", scenario.name, time.Since(began).Round(time.Second))
			}
		}
		b.noteLags()
	})
}

// striking measures each fault at each site.
func striking(faults func() []fault) func(*bench, testing.TB, []site) {
	return func(b *bench, t testing.TB, sites []site) {
		for _, f := range faults() {
			results := make([]outageResult, len(sites))
			errs := b.atEachSite(t, f, sites, func(i int, l *outageLab) { l.measure(&results[i]) })
			for i, result := range results {
				result.err = errs[i]
				if err := b.reportOutage(f, sites[i], result); err != nil {
					t.Errorf("%s, %s: %v", f.name, sites[i], err)
				}
				b.lags = append(b.lags, result.lags...)
			}
			if f.fullHolder {
				b.report.add(modeRows(f, sites, results)...)
			}
			if f.note != "" {
				b.report.note("%s: %s", f.title, f.note)
			}
		}
	}
}

// atEachSite runs the sites side by side, since they mostly wait, unless the fault keeps the machine busy.
func (b *bench) atEachSite(t testing.TB, f fault, sites []site, do func(int, *outageLab)) []error {
	chart := fixture.Must(renderChart(t.Context(), sites[0].rack.Cluster, f))(t)
	errs := make([]error, len(sites))
	var running sync.WaitGroup
	for i, s := range sites {
		running.Go(func() {
			errs[i] = fixture.Standalone(t.Context(), fmt.Sprintf("%s, %s", f.name, s), func(t testing.TB) {
				do(i, b.newOutageLab(t, s, f, chart))
			})
		})
		if f.fullHolder || outageFlags.inTurn {
			running.Wait()
		}
	}
	running.Wait()
	return errs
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

func (b *bench) noteLags() {
	if len(b.lags) > 0 {
		seconds := each(b.lags, time.Duration.Seconds)
		b.report.note("Gaps are timed with a datagram every %s. The lab takes %.0f ms (worst %.0f) to copy an attach or a detach into its rules, for the floor too.",
			outageFlags.interval, 1000*median(seconds), 1000*slices.Max(seconds))
	}
}
