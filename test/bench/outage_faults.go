package main

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/netlab"
	"oxide-ccm/test/simctl"
)

// fault is one thing that goes wrong with a holder, and the targets for it.
type fault struct {
	name, title, note string
	// fullHolder gives the holder as many addresses as it can have, and not just one.
	fullHolder bool
	// sibling gives the Service a second address, on another node.
	sibling bool
	// twoReplicas uses the chart's values of that name, and keeps a standby running.
	twoReplicas bool
	// settleTime replaces the default, unless it is 0.
	settleTime time.Duration
	hasFloor   bool

	strike, mend func(*outageLab, *netlab.Node)
	rows         func(outageResult) []row
}

func (f fault) String() string { return f.name }

func (c *outageConfig) allFaults() []fault {
	return []fault{{
		name: "not-ready", title: fmt.Sprintf("Holder of %d goes NotReady", addressesPerInstance),
		note: "the node goes on forwarding, so the gap begins only at the detach. Had it stopped, the gap would be the time until moved. " +
			"In nat mode both include kube-proxy's minSyncPeriod, for the floor too.",
		fullHolder: true, hasFloor: true,
		strike: reportReadiness(corev1.ConditionFalse), mend: reportReadiness(corev1.ConditionTrue),
		rows: func(r outageResult) []row { return []row{r.gap().within(1.25), r.until("moved").within(1.25)} },
	}, {
		name: "stop", title: "Holder stops", hasFloor: true,
		strike: func(l *outageLab, holder *netlab.Node) {
			holder.Unplug()
			l.OK(l.Sim.SetState(holder.Instance.ID, simctl.Stopped))
		},
		mend: func(l *outageLab, holder *netlab.Node) {
			l.OK(l.Sim.SetState(holder.Instance.ID, simctl.Running))
			mendLink(l, holder)
		},
		rows: func(r outageResult) []row { return []row{r.gap().atWorst().aboveFloorBy(1.5)} },
	}, {
		name: "link-cut", title: "Holder's link is cut", hasFloor: true,
		strike: func(_ *outageLab, holder *netlab.Node) { holder.Unplug() },
		mend:   mendLink,
		rows:   func(r outageResult) []row { return []row{r.gap().atWorst().aboveFloorBy(3)} },
	}, {
		name: "proxy-gone", title: "Holder's kube-proxy is gone",
		note:       fmt.Sprintf("settleTime is %s. The proxy's rules go on forwarding until the move.", c.settleTime),
		settleTime: c.settleTime,
		strike:     func(_ *outageLab, holder *netlab.Node) { holder.StopProxy() },
		mend:       func(_ *outageLab, holder *netlab.Node) { startProxy(holder) },
		rows: func(r outageResult) []row {
			return []row{r.until("moved").atWorst().atMost(c.settleTime.Seconds() + 3)}
		},
	}, {
		name: "dead-sled", title: "Sled of one of two addresses dies", sibling: true,
		strike: func(l *outageLab, holder *netlab.Node) {
			l.OK(l.Sim.KillSled(holder.Instance.Sled))
			holder.Unplug()
		},
		mend: func(l *outageLab, holder *netlab.Node) {
			l.OK(l.Sim.ReturnSled(holder.Instance.Sled, simctl.Unharmed))
			mendLink(l, holder)
		},
		rows: func(r outageResult) []row {
			return []row{r.until("out of the status").atWorst().atMost(3), r.lostOnSibling().atMost(0)}
		},
	}, {
		name: "leader-dies", title: "Leader dies with the holder", twoReplicas: true,
		strike: func(l *outageLab, holder *netlab.Node) {
			l.leader.Kill()
			holder.Unplug()
		},
		mend: mendLink,
		rows: func(r outageResult) []row { return []row{r.gap().atWorst().atMost(10)} },
	}, {
		name: "leader-exits", title: "Leader exits, then the holder fails", twoReplicas: true,
		strike: func(l *outageLab, holder *netlab.Node) {
			l.leader.Stop()
			holder.Unplug()
		},
		mend: mendLink,
		rows: func(r outageResult) []row { return []row{r.gap().atWorst().atMost(3)} },
	}}
}

func reportReadiness(status corev1.ConditionStatus) func(*outageLab, *netlab.Node) {
	return func(l *outageLab, node *netlab.Node) {
		kubelet := world{nodeClient: l.Cluster.Client.CoreV1().Nodes()}
		l.OK(kubelet.reportReady(l.T.Context(), node.Instance.Name, status))
	}
}

// mendLink also restarts kube-proxy, whose watches would otherwise stay behind until TCP's next retry.
func mendLink(_ *outageLab, node *netlab.Node) {
	node.StopProxy()
	node.Replug()
	startProxy(node)
}

func startProxy(node *netlab.Node) {
	node.StartProxy("nftables")
	node.AwaitHealthy(netlab.HealthPort)
}
