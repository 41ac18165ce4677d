package commands

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed/fixture"
)

var selftestArgs = []string{"selftest", "--instances=w1,w2", "--yes"}

type selftestReport struct {
	Checks []struct {
		Status, Subject, Check, Detail string
		Milliseconds                   *int
	}
}

func (r *rack) selftest(exitCode int, flags ...string) selftestReport {
	r.t.Helper()
	return decode[selftestReport](r.t, r.run(exitCode, slices.Concat(selftestArgs, flags, []string{"-o", "json"})...))
}

// with gives "subject: check" for each line of that status.
func (s selftestReport) with(status string) (lines []string) {
	for _, line := range s.Checks {
		if line.Status == status {
			lines = append(lines, line.Subject+": "+line.Check)
		}
	}
	return lines
}

func TestSelftestTriesEachKindAndFamilyAndLeavesNothing(t *testing.T) {
	t.Parallel()
	r := newRack(t)
	for i, kind := range kinds {
		fixture.Must(r.Addresses(kind).AddPool(simctl.PoolSpec{Name: "six", Ranges: []string{[]string{"2001:db8:1::/64", "2001:db8:2::/64"}[i]}, Default: true}))(t)
		fixture.Must(r.Addresses(kind).Add(simctl.AddressSpec{Name: "selftest-mine", Version: "v4", Holder: "w1"}))(t)
	}
	fixture.Must(r.SetNICs("w1", simctl.DualStack()...))(t)
	second := fixture.Must(r.SetNICs("w2", simctl.DualStack()...))(t)
	before := fixture.Must(r.State())(t)

	dry := r.run(0, "selftest", "--instances=w1,w2").Stdout
	require.Contains(t, dry, "outbound address")
	require.Equal(t, 4, strings.Count(dry, "attach it to w1, move it to w2"), dry)
	r.requireNoWrites()

	report := r.selftest(0, "--instances= W1 , "+strings.ToUpper(second.ID))
	require.Subset(t, report.with("ok"), []string{
		"IPv4 floating IP: move", "IPv6 floating IP: move", "IPv4 external subnet: move", "IPv6 external subnet: move",
		"role: limited-collaborator", "role: collaborator",
	})
	require.Empty(t, report.with("warn"))
	require.Equal(t, before, fixture.Must(r.State())(t))

	// This token may not look a subnet pool up, so its family is found by trying.
	named := r.selftest(0, "--pool=six", "--subnet-pool=Six").with("ok")
	require.Subset(t, named, []string{"IPv6 floating IP: move", "IPv6 external subnet: move"})
	require.NotContains(t, named, "IPv4 floating IP: create")
}

func TestSelftestSaysWhatTheRackOrTheTokenLacks(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		prepare  func(*rack) error
		exitCode int
		line     string
	}{
		"no subnet pool": {func(r *rack) error { return r.ExternalSubnets().RemovePool("default") }, 0, `SKIP +IPv4 external subnet +create .*--subnet-pool`},
		"release 20":     {func(r *rack) error { return r.SetRelease20Allocation(true) }, 0, `WARN +IPv4 external subnet +create-second .*release 21`},
		"one address":    {func(r *rack) error { return r.SetPoolRanges("default", "203.0.113.9") }, 0, `WARN +IPv4 floating IP +create-second`},
		"a full pool":    {func(r *rack) error { return r.SetPoolRanges("default") }, 1, `FAIL +IPv4 floating IP +create .*add a range`},
		"a limited role": {func(r *rack) error { return r.SetRole(r.token, "demo", simctl.LimitedCollaborator) }, 0, `WARN +role +collaborator`},
		"a viewer":       {func(r *rack) error { return r.SetRole(r.token, "demo", simctl.Viewer) }, 1, `FAIL +role +limited-collaborator`},
		"a failed one":   {func(r *rack) error { return r.SetState("w2", simctl.Failed) }, 1, `FAIL +instance w2 .*it is failed`},
		"a missing one":  {func(r *rack) error { return errors.Join(r.SetState("w2", simctl.Stopped), r.DeleteInstance("w2")) }, 1, `FAIL +instance w2 .*none of that name`},
		"an echoed token": {func(r *rack) error {
			return r.Inject(simctl.Fault{Operation: simctl.FloatingIPUpdate, EchoAuthorization: true})
		}, 1, `FAIL .* update .*redacted`},
		"a failed move": {func(r *rack) error {
			return r.Inject(simctl.Fault{Operation: simctl.ExternalSubnetDetach, Status: 503, Times: 2})
		}, 1, `FAIL +IPv4 external subnet +detach .*\nOK +external subnet +clean-up`},
		"a failed list": {func(r *rack) error {
			return r.Inject(simctl.Fault{Operation: simctl.FloatingIPList, Status: 403, Skip: 1})
		}, 1, `FAIL +IPv4 floating IP +list .*\nOK +floating IP +clean-up .*\nFAIL +floating IP +clean-up`},
		"a lost create": {func(r *rack) error { return r.LoseReply(simctl.FloatingIPCreate) }, 1, `FAIL +IPv4 floating IP +create .*\nOK +floating IP +clean-up`},
		"another refusal": {func(r *rack) error {
			return r.Inject(simctl.Fault{Operation: simctl.FloatingIPAttach, Instance: "w2", Status: 403, Times: 1})
		}, 1, `FAIL +IPv4 floating IP +attach-elsewhere .*should be refused with invalid, but`},
		"a route refused for another cause": {func(r *rack) error { return r.Fail(simctl.RouteCreate, 400) }, 1, `FAIL +role +collaborator`},
		"a slow attach": {func(r *rack) error {
			return r.Inject(simctl.Fault{Operation: simctl.FloatingIPAttach, Delay: 2200 * time.Millisecond, Times: 1})
		}, 0, `OK +IPv4 floating IP +attach +\d{4,} ms`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRack(t)
			r.ok(c.prepare(r))
			require.Regexp(t, c.line, r.run(c.exitCode, selftestArgs...).Stdout)
			require.Empty(t, r.addresses())
		})
	}
}

func TestSelftestReleasesItsAddressWhateverItsDescriptionHasBecome(t *testing.T) {
	t.Parallel()
	r := newRack(t)
	process := r.startUntil(simctl.Fault{Operation: simctl.FloatingIPUpdate, Status: 400}, selftestArgs...)
	r.ok(r.DescribeFloatingIP(r.addresses()[0], "Temporary"))
	r.ok(r.ClearFaults())
	require.Equal(t, 1, fixture.Must(process.Wait(t.Context()))(t))
	require.Empty(t, r.addresses())
}

func TestSelftestRefusesBadFlags(t *testing.T) {
	t.Parallel()
	r := newRack(t)
	for instances, words := range map[string]string{
		"": "takes two", "w1": "takes two", "w1,w2,w3": "takes two", "w1,../w2": "neither an ID nor",
		"w1,W1": "the other one again", "w1," + r.token: "looks like a token",
	} {
		result := r.run(1, "selftest", "--yes", "--instances="+instances)
		require.Contains(t, result.Stdout+result.Stderr, words)
	}
	require.Regexp(t, `FAIL +floating IP +pool .*correct --pool`, r.run(1, "selftest", "--instances=w1,w2", "--pool=absent").Stdout)
	r.requireNoWrites()
}

func TestSelftestCleansUpAfterCtrlC(t *testing.T) {
	t.Parallel()
	for operation, kind := range map[simctl.Operation]string{
		simctl.FloatingIPCreate: "floating IP", simctl.FloatingIPUpdate: "floating IP", simctl.ExternalSubnetAttach: "external subnet",
	} {
		t.Run(string(operation), func(t *testing.T) {
			t.Parallel()
			r := newRack(t)
			process := r.startUntil(simctl.Fault{Operation: operation}, selftestArgs...)
			r.interrupt(process)
			require.Regexp(t, `OK +`+kind+` +clean-up .*\n(.*\n)?\nInterrupted after`, process.Output())
			require.Empty(t, r.addresses())
			require.Zero(t, fixture.Must(r.Calls(simctl.RouteCreate))(t))
		})
	}
}

func TestASecondCtrlCLeavesASubnetWhichTheNextRunReleasesUnlessItWasEdited(t *testing.T) {
	t.Parallel()
	r := newRack(t)
	process := r.startUntil(simctl.Fault{Operation: simctl.ExternalSubnetUpdate, Status: 503}, selftestArgs...)
	r.signal(process)
	r.ok(process.Signal(syscall.SIGINT))
	require.NotZero(t, fixture.Must(process.Wait(t.Context()))(t))
	r.ok(r.ClearFaults())
	left := fixture.Must(r.ExternalSubnets().List())(t)
	require.Len(t, left, 1)
	r.add(simctl.ExternalSubnetKind, "selftest-edited", left[0].Description+" Keep it.", "")
	r.add(simctl.FloatingIPKind, "renamed", left[0].Description, "")

	require.Contains(t, r.selftest(0).with("ok"), "external subnet: earlier-run")
	require.ElementsMatch(t, []string{"selftest-edited", "renamed"}, r.addresses())
}

func TestAControllerIgnoresWhatAKilledSelftestLeftAndTheNextRemovesIt(t *testing.T) {
	t.Parallel()
	env := fixture.Standard(t, fixture.Balancing("resyncPeriod: 1s", "orphans: release"))
	r := &rack{env.Sim, t, simctl.DefaultToken}
	r.startUntil(simctl.Fault{Operation: simctl.FloatingIPUpdate, Status: 503}, selftestArgs...).Kill()
	r.ok(r.ClearFaults())
	left := env.FloatingIPs()
	require.Len(t, left, 1)
	require.Equal(t, "w1", left[0].Holder)

	env.CreateService(fixture.App)
	kept := env.AwaitServed(fixture.App).FloatingIPs[0]
	require.Contains(t, env.FloatingIPs(), left[0])
	require.NotContains(t, env.Run("addresses", fixture.Flags("--no-cluster")).Stdout, left[0].Name)

	require.Contains(t, r.run(0, "selftest", "--instances=w1,w2").Stdout, "would release floating IP "+left[0].Name)
	require.Contains(t, r.selftest(0).with("ok"), "floating IP: earlier-run")
	require.Equal(t, []simctl.FloatingIP{kept}, env.FloatingIPs())
}
