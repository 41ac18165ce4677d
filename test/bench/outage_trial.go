package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/netlab"
	"oxide-ccm/test/simctl"
	"oxide-ccm/test/testbed/fixture"
)

const (
	// faultSpread is a whole number of the periods of health checks, lease renewals and reads of a holder.
	faultSpread = 2 * time.Second
	// proxyCatchUp outlasts kube-proxy's minSyncPeriod.
	proxyCatchUp   = 1200 * time.Millisecond
	fixedFlowCount = 10
	// flowPatience is how much longer than new flows those on fixed ports are waited for.
	flowPatience = 5 * time.Second
)

// measure strikes whichever node is the holder, again and again, and then does the same with the floor.
func (l *outageLab) measure(result *outageResult) {
	l.serve()
	// No routed traffic waits for a status write. A rack's switch loses no cores to 64 of them, and the lab's would.
	if l.fault.fullHolder && l.fault.hasFloor && l.mode.name == "routed" {
		l.scheduleControlPlane("--idle")
		defer l.scheduleControlPlane("--other")
	}
	for range l.config.runs {
		if result.unable = l.controllerTrial(result); result.unable != nil {
			return
		}
	}
	if l.fault.hasFloor {
		l.leader.Kill()
		floor := l.newFloor()
		for range l.config.runs {
			l.OK(pause(l.Context(), proxyCatchUp))
			tried, err := l.try(floorSubject, floor.move)
			l.OK(err)
			result.floor, result.lags = append(result.floor, tried), append(result.lags, tried.lags...)
		}
	}
}

func (l *outageLab) controllerTrial(result *outageResult) error {
	successor := l.leader
	if l.fault.twoReplicas {
		l.standby = l.startReplica()
		successor = l.standby
	}
	l.Holder(l.awaitFrontends()[0].IP).AwaitWatched(netlab.HealthPort)
	// Any sooner, and the controller could take the fault for the result of publishing the holder.
	l.OK(pause(l.Context(), calm+rand.N(faultSpread)))
	try := func() (trial, error) { return l.try(controllerSubject, func([]frontend) {}) }
	if l.fault.hasBackends {
		try = l.tryWithConnections
	}
	tried, err := try()
	if err != nil {
		return err
	}
	l.leader = successor
	result.controller, result.lags = append(result.controller, tried), append(result.lags, tried.lags...)
	return nil
}

// try strikes the holder under a stream, calls react, and mends the holder once the outage is over.
// Its error is work that was not done.
func (l *outageLab) try(who subject, react func([]frontend)) (trial, error) {
	frontends := l.awaitFrontends()
	holder := l.Holder(frontends[0].IP)
	var targets []netlab.Target
	for _, f := range frontends {
		if f.HolderID != holder.Instance.ID && !l.fault.sibling {
			return trial{}, fmt.Errorf("%w: the addresses are not all on one node", errUnable)
		}
		if f.HolderID == holder.Instance.ID || l.fault.strands {
			targets = append(targets, f.target)
		}
	}
	stream := l.client.StartStream(outageFlags.interval, targets...)
	l.OK(stream.AwaitRepliesAvoiding(l.Context(), ""))
	var flows *netlab.FixedFlows
	if l.fault.fixedFlows {
		flows = l.client.StartFixedFlows(outageFlags.interval, fixedFlowCount, targets...)
		l.OK(flows.AwaitReplies(l.Context()))
	}

	patience := l.config.patience + l.fault.settleTime
	ctx, cancel := context.WithTimeout(l.Context(), patience)
	defer cancel()
	struck := time.Now()
	l.fault.strike(l, holder)
	react(frontends)
	var tried trial
	var err error
	if l.fault.strands {
		tried, err = l.awaitWithdrawal(ctx, stream, frontends[0], struck)
	} else {
		err = stream.AwaitRepliesAvoiding(ctx, holder.IP)
		// A second move or status write could bring another gap.
		l.OK(pause(l.Context(), proxyCatchUp))
		tried = trialOfMove(stream.Stop(), holder.IP, struck)
		if flows != nil && err == nil {
			tried.flowGap, tried.flowsAfterAttach = l.endFlows(flows, holder)
		}
	}
	if err != nil {
		l.OK(context.Cause(l.Context()))
		return trial{}, fmt.Errorf("%w: the outage was not over %s after the fault", errUnable, patience)
	}
	l.T.Logf("%s: longest gap %.3f s, over after %.3f s", who, tried.gap.Seconds(), tried.over.Seconds())
	l.fault.mend(l, holder)
	return tried, nil
}

// endFlows gives the longest gap on any flow, and the time from the attach until the last one answered through the new holder.
// For one that stays dead, both run to the end of flowPatience.
func (l *outageLab) endFlows(flows *netlab.FixedFlows, former *netlab.Node) (gap, afterAttach time.Duration) {
	ctx, cancel := context.WithTimeout(l.Context(), flowPatience)
	defer cancel()
	if err := flows.AwaitReplies(ctx); err != nil {
		l.T.Log(err)
	}
	var attached time.Time
	for _, write := range fixture.Must(l.Sim.Writes())(l.T) {
		if write.Operation == simctl.FloatingIPAttach || write.Operation == simctl.ExternalSubnetAttach {
			attached = write.Time
		}
	}
	for _, trace := range flows.Stop() {
		answered := trace.FirstReplyAvoiding(former.IP)
		if answered.IsZero() {
			answered = time.Now()
		}
		gap, afterAttach = max(gap, trace.LongestGap()), max(afterAttach, answered.Sub(attached))
	}
	return gap, afterAttach
}

// tryWithConnections strikes a node that has a backend, and times how long new connections are in trouble.
func (l *outageLab) tryWithConnections() (trial, error) {
	address := l.awaitFrontends()[0]
	victim := l.Holder(address.IP)
	if l.fault.sparesHolder {
		victim = l.workers[(slices.Index(l.workers, victim)+1)%len(l.workers)]
	}
	stopFollowing := l.Follow(outageFlags.interval)
	traffic := l.connectTo(address)
	defer traffic.Stop()

	ctx, cancel := context.WithTimeout(l.Context(), l.config.patience)
	defer cancel()
	struck := time.Now()
	l.fault.strike(l, victim)
	if err := traffic.AwaitSteady(ctx, time.Now()); err != nil {
		l.OK(context.Cause(l.Context()))
		return trial{}, fmt.Errorf("%w: connections still failed %s after the fault", errUnable, l.config.patience)
	}
	var tried trial
	for _, attempt := range traffic.Between(struck, time.Now()).Troubled() {
		tried.over = attempt.Began.Sub(struck)
	}
	tried.lags = stopFollowing()
	l.T.Logf("all connections succeed after %.3f s", tried.over.Seconds())
	l.fault.mend(l, victim)
	l.workload.ReportReady(victim)
	return tried, nil
}

// connectTo returns once its short connections all succeed.
func (l *outageLab) connectTo(address frontend) *netlab.Traffic {
	began := time.Now()
	traffic := l.client.StartTraffic(netlab.Load{Resolve: func() []string { return []string{address.IP} }, Port: address.target.Port})
	l.OK(traffic.AwaitSteady(l.Context(), began))
	return traffic
}

// awaitWithdrawal waits until the dead address, which is the stream's first, has left the status.
func (l *outageLab) awaitWithdrawal(ctx context.Context, stream *netlab.Stream, dead frontend, struck time.Time) (trial, error) {
	_, err := l.Cluster.AwaitService(ctx, dead.service, "to list only the other address", func(service *corev1.Service) bool {
		published := l.Published(service)
		return len(published) == 1 && !slices.Contains(published, dead.IP)
	})
	over := time.Since(struck)
	// The new status could harm the other address only once kube-proxy has acted on it.
	l.OK(pause(l.Context(), proxyCatchUp))
	recording := stream.Stop()
	sibling := recording.Traces[1]
	return trial{gap: sibling.LongestGap(), over: over, lost: sibling.Lost(), lags: recording.Lags}, err
}
