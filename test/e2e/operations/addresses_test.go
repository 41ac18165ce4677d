package operations

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

type addressRow struct {
	Address, Name, ID, Service, Holder, State, Cluster string
	Borrowed                                           bool
}

func addresses(env *fixture.Env, with ...fixture.ControllerOption) []addressRow {
	env.T.Helper()
	report, exitCode := explainAs[struct{ Addresses []addressRow }](env, "addresses", with...)
	require.Zero(env.T, exitCode)
	require.NotNil(env.T, report.Addresses, "scripts need a list, even an empty one")
	return report.Addresses
}

func TestAddressesWithAndWithoutACluster(t *testing.T) {
	t.Parallel()
	env := withNodes(t, "w1")
	require.Empty(t, addresses(env))
	add := func(name, description string) simctl.FloatingIP {
		return fixture.Must(env.Sim.AddFloatingIP(simctl.FloatingIPSpec{Name: name, Description: description}))(t)
	}
	add("unrelated", "")
	lent, bare := add("lent", "Ours since 2020"), add("bare", upstreamDescription)
	foreign := add("foreign", upstreamDescription+" v=1 uid=u-1 service=web/app cluster=other")
	env.StartController()
	served := serveEach(env, app)[app]
	env.CreateService("web/borrower", testbed.Annotation("oxide.computer/floating-ip-name", lent.Name))
	env.AwaitServed("web/borrower")
	retained, orphan := leaveBehind(env)

	cluster := string(fixture.Must(env.Cluster.Client.CoreV1().Namespaces().Get(t.Context(), metav1.NamespaceSystem, metav1.GetOptions{}))(t).UID)
	row := func(address simctl.FloatingIP, service, holder, state, cluster string) addressRow {
		return addressRow{address.IP, address.Name, address.ID, service, holder, state, cluster, address == lent}
	}
	require.ElementsMatch(t, []addressRow{
		row(served, app, "w1", "serving", cluster),
		row(lent, "web/borrower", "w1", "serving", ""),
		row(retained, "old/kept", "", "retained", cluster),
		row(orphan, "old/lost", "w1", "orphaned", cluster),
	}, addresses(env))
	require.Regexp(t, `(?m)^`+lent.IP+` +lent +web/borrower +w1 +serving, borrowed`, explain(env, "addresses").Stdout)

	marked := []addressRow{
		row(served, app, "w1", "attached", cluster),
		row(retained, "old/kept", "", "retained", cluster),
		row(orphan, "old/lost", "w1", "attached", cluster),
	}
	noCluster := fixture.Flags("--no-cluster")
	require.ElementsMatch(t, marked, addresses(env, noCluster, fixture.Settings("clusterID: "+cluster)))
	marked = append(marked, row(foreign, app, "", "unattached", "other"), row(bare, "", "", "upstream", ""))
	require.ElementsMatch(t, marked, addresses(env, noCluster))
	require.ElementsMatch(t, marked, addresses(env, fixture.Flags("--kubeconfig=")))
	require.Contains(t, explain(env, "addresses", noCluster).Stdout, "orphans cannot be told")
}

func TestADescriptionCannotForgeARow(t *testing.T) {
	t.Parallel()
	env := fixture.New(t)
	description := upstreamDescription + " v=1 uid=u-1 service=web/app%0A192.0.2.1%1B[2J"
	fixture.Must(env.Sim.AddFloatingIP(simctl.FloatingIPSpec{Name: "odd", Description: description}))(t)
	require.Contains(t, explain(env, "addresses", fixture.Flags("--no-cluster")).Stdout, `web/app\n192.0.2.1\u{1b}[2J`)
}
