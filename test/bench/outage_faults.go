package main

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/netlab"
	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed"
)

// fault is one thing that goes wrong with a holder, and the targets for it.
type fault struct {
	name, title, note string
	// fullHolder gives the holder as many addresses as it can have, and not just one.
	fullHolder bool
	// sibling gives the Service a second address, on another node. With strands, the first cannot move.
	sibling, strands bool
	// hasBackends puts a pod on each node, and measures with TCP connections in place of datagrams.
	hasBackends bool
	// sparesHolder strikes another node than the holder.
	sparesHolder bool
	// fixedFlows adds UDP flows on fixed ports.
	fixedFlows bool
	// twoReplicas uses the chart's values of that name, and keeps a standby running.
	twoReplicas bool
	// settleTime replaces the default, unless it is 0.
	settleTime time.Duration
	// With floorReads, the floor reads the holder's addresses before it detaches them.
	hasFloor, floorReads bool

	strike, mend func(*outageLab, *netlab.Node)
	rows         func(outageResult) []row
}

func (f fault) String() string { return f.name }

func (c *outageConfig) allFaults() []fault {
	return []fault{notReadyFault(), {
		name: "stop", title: "Holder stops", hasFloor: true,
		strike: stopInstance, mend: startInstance,
		rows: func(r outageResult) []row { return []row{r.gap().atWorst().aboveFloorBy(1.5)} },
	}, {
		name: "link-cut", title: "Holder's link is cut", hasFloor: true,
		strike: cutLink, mend: mendLink,
		rows: func(r outageResult) []row { return []row{r.gap().atWorst().aboveFloorBy(3)} },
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
		name: "dead-sled", title: "Sled of one of two addresses dies", sibling: true, strands: true,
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

func notReadyFault() fault {
	return fault{
		name: "not-ready", title: fmt.Sprintf("Holder of %d goes NotReady", addressesPerInstance),
		note: "the node goes on forwarding until the move begins. Had it stopped, the gap would be the time until moved. " +
			"In routed mode etcd and the API server run at idle priority, or status writes would slow the lab's switch; the floor makes none. " +
			"In nat mode both include kube-proxy's minSyncPeriod, for the floor too; and " + floorReads,
		fullHolder: true, hasFloor: true, floorReads: true,
		strike: reportReadiness(corev1.ConditionFalse), mend: reportReadiness(corev1.ConditionTrue),
		rows: func(r outageResult) []row { return []row{r.gap().within(1.25), r.until("moved").within(1.25)} },
	}
}

// fullHolderFaults compares only the modes, which needs no floor.
func fullHolderFaults() []fault {
	f := notReadyFault()
	f.hasFloor, f.note = false, ""
	f.rows = func(r outageResult) []row { return []row{r.until("moved")} }
	return []fault{f}
}

func flowFaults() []fault {
	cordon := func(on bool) func(*outageLab, *netlab.Node) {
		return func(l *outageLab, node *netlab.Node) { l.EditNode(node.Instance.Name, testbed.Cordoned(on)) }
	}
	faults := []fault{
		{name: "flows-cordon", title: "UDP on fixed ports, holder is cordoned", strike: cordon(true), mend: cordon(false)},
		{
			name: "flows-not-ready", title: "UDP on fixed ports, one of two holders goes NotReady", sibling: true,
			strike: reportReadiness(corev1.ConditionFalse), mend: reportReadiness(corev1.ConditionTrue),
		},
		{name: "flows-link-cut", title: "UDP on fixed ports, holder's link is cut", strike: cutLink, mend: mendLink},
	}
	for i := range faults {
		faults[i].fixedFlows = true
		faults[i].rows = func(r outageResult) []row {
			return []row{r.flowGapBeyondNew().atWorst().atMost(1), r.flowsAfterAttach().atWorst().atMost(2)}
		}
	}
	return faults
}

func backendFaults() []fault {
	faults := []fault{
		{name: "backend-stop", title: "Holder with a backend stops", strike: stopInstance, mend: startInstance},
		{name: "backend-link-cut", title: "Link of a holder with a backend is cut", strike: cutLink, mend: mendLink},
		{
			name: "bystander-stop", title: "Another node with a backend stops", sparesHolder: true, strike: stopInstance, mend: startInstance,
		},
		{
			name: "bystander-link-cut", title: "Link of another node with a backend is cut", sparesHolder: true, strike: cutLink, mend: mendLink,
			note: "in all four, one of three backends is on the node, the policy is Cluster, and a client connects 25 times a second. " +
				"The time is when the last connection began that failed or needed a second SYN. A stand-in makes the EndpointSlices from the pods.",
		},
	}
	for i := range faults {
		faults[i].hasBackends = true
		faults[i].rows = func(r outageResult) []row { return []row{r.until("all connections succeed").atWorst().atMost(3)} }
	}
	return faults
}

func apiServerFaults() []fault {
	return []fault{{
		name: "api-dies", title: "Leader dies with the holder and the standby's API server", twoReplicas: true,
		note: "the standby's open connections to the API server lose all packets, and new ones work.",
		strike: func(l *outageLab, holder *netlab.Node) {
			l.leader.Kill()
			holder.Unplug()
			l.undo = l.SilenceAPIServer(l.standby)
		},
		mend: func(l *outageLab, holder *netlab.Node) {
			l.undo()
			mendLink(l, holder)
		},
		rows: func(r outageResult) []row { return []row{r.gap().atWorst().atMost(10)} },
	}}
}

func cutLink(_ *outageLab, node *netlab.Node) { node.Unplug() }

func stopInstance(l *outageLab, node *netlab.Node) {
	node.Unplug()
	l.OK(l.Sim.SetState(node.Instance.ID, simctl.Stopped))
}

func startInstance(l *outageLab, node *netlab.Node) {
	l.OK(l.Sim.SetState(node.Instance.ID, simctl.Running))
	mendLink(l, node)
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
