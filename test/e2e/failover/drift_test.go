package failover_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
	"oxide-ccm/test/testbed/fixture"
)

func TestChangesMadeInTheConsoleAreRepaired(t *testing.T) {
	t.Parallel()
	moveTo := func(s scene, instance string) error { return s.Sim.ForceAttachFloatingIP(s.address.ID, instance) }
	for name, row := range map[string]struct {
		change func(scene) error
		holder string
	}{
		"detached":                  {func(s scene) error { return s.Sim.DetachFloatingIP(s.address.ID) }, "w1"},
		"deleted":                   {func(s scene) error { return s.Sim.ForceDeleteFloatingIP(s.address.ID) }, "w1"},
		"moved to an eligible node": {func(s scene) error { return moveTo(s, "w3") }, "w3"},
		"moved to a NotReady node":  {func(s scene) error { s.EditNode("w3", notReady); return moveTo(s, "w3") }, "w1"},
		"moved to a node whose port is taken": {func(s scene) error {
			s.ServeOn("w2", "web/other")
			return moveTo(s, "w2")
		}, "w1"},
		"moved out of the cluster": {func(s scene) error {
			fixture.Must(s.Sim.AddInstance("bastion"))(s.T)
			return moveTo(s, "bastion")
		}, "w1"},
		"mark erased": {func(s scene) error { return s.Sim.DescribeFloatingIP(s.address.ID, "the shop") }, "w1"},
		"mark erased, renamed and detached while no controller ran": {func(s scene) error {
			s.Controller.Kill()
			s.OK(s.Sim.DescribeFloatingIP(s.address.ID, ""))
			s.OK(s.Sim.RenameFloatingIP(s.address.ID, "shop"))
			s.OK(s.Sim.DetachFloatingIP(s.address.ID))
			return s.Controller.Restart()
		}, "w1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, quickResync)
			s.OK(row.change(s))
			s.AwaitEvent(app, "FloatingIPRepaired")
			repaired := s.AwaitHolder(app, row.holder).FloatingIPs[0]
			require.Equal(t, s.address.IP, repaired.IP)
			require.Equal(t, s.address.Description, repaired.Description)

			s.DeleteService(app)
			s.AwaitServiceGone(app)
			_, err := s.Sim.FloatingIP(s.address.IP)
			require.True(t, simctl.IsNotFound(err), "it is still ours to release")
		})
	}
}

func TestADeletedAddressComesBackThoughALowerOneIsFree(t *testing.T) {
	t.Parallel()
	s := newScene(t, quickResync)
	second := s.ServeOn("w2", "web/other")
	s.DeleteService(app)
	s.AwaitServiceGone(app)

	s.OK(s.Sim.ForceDeleteFloatingIP(second.ID))
	s.AwaitEvent("web/other", "FloatingIPRepaired", second.IP)
	require.Equal(t, second.IP, s.AwaitHolder("web/other", "w2").FloatingIPs[0].IP)
}

func TestADeletedAddressThatSomeoneTookIsReplaced(t *testing.T) {
	t.Parallel()
	for _, project := range []string{simctl.DefaultProject, "elsewhere"} {
		t.Run("in project "+project, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, quickResync)
			fixture.Must(s.Sim.AddProject("elsewhere"))(t)
			s.Controller.Kill()
			s.OK(s.Sim.ForceDeleteFloatingIP(s.address.ID))
			theirs := fixture.Must(s.Sim.AddFloatingIP(simctl.FloatingIPSpec{Name: "theirs", Project: project, IP: s.address.IP}))(t)
			s.OK(s.Controller.Restart())

			replacement := s.AwaitHolder(app, "w1").FloatingIPs[0]
			require.NotEqual(t, s.address.IP, replacement.IP)
			require.Contains(t, s.FloatingIPs(), theirs)
			// DNS still has the old address, so its loss must not pass in silence.
			s.AwaitWarning(app, s.address.IP)
		})
	}
}

func TestARenamedAddressIsStillOursAndKeepsItsName(t *testing.T) {
	t.Parallel()
	s := newScene(t, quickResync)
	s.OK(s.Sim.RenameFloatingIP(s.address.ID, "shop"))
	s.HoldOxideWrites()
	s.EditNode("w1", notReady)
	s.awaitMove("w1", "w2", "NodeNotReady")
	require.Equal(t, "shop", s.Serving(app).FloatingIPs[0].Name)
}

func TestAnErasedStatusIsPublishedAgain(t *testing.T) {
	t.Parallel()
	s := newScene(t, noTimers)
	fixture.Must(s.Cluster.Kubectl(s.Context(), "-n", "web", "patch", "service", "app", "--subresource=status",
		"--type=merge", "-p", `{"status": {"loadBalancer": {"ingress": null}, "conditions": null}}`))(t)
	s.AwaitHolder(app, "w1")
	require.Equal(t, []string{s.address.IP}, testbed.FloatingIPs(s.Service(app)))
	require.Empty(t, s.OxideWrites())
}

func TestAnAddressAllocatedByItsIPStaysOursWhenItsMarkIsErased(t *testing.T) {
	t.Parallel()
	env := fixture.WithWorkers(t, "w1")
	env.StartController(quickResync)
	address := env.ServeOn("w1", app, testbed.Annotation("floating-ip", "203.0.113.77"))
	env.OK(env.Sim.DescribeFloatingIP(address.ID, "the shop"))
	env.AwaitEvent(app, "FloatingIPRepaired")

	env.DeleteService(app)
	env.AwaitServiceGone(app)
	require.Empty(t, env.FloatingIPs())
}
