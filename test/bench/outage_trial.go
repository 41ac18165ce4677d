package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"oxide-ccm/test/netlab"
)

const (
	// faultSpread is a whole number of the periods of health checks, lease renewals and reads of a holder.
	faultSpread = 2 * time.Second
	// proxyCatchUp outlasts kube-proxy's minSyncPeriod.
	proxyCatchUp = 1200 * time.Millisecond
)

// measure strikes whichever node is the holder, again and again, and then does the same with the floor.
func (l *outageLab) measure(result *outageResult) {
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
		successor = l.startReplica()
	}
	l.Holder(l.awaitFrontends()[0].IP).AwaitWatched(netlab.HealthPort)
	// Any sooner, and the controller could take the fault for the result of publishing the holder.
	l.OK(pause(l.Context(), calm+rand.N(faultSpread)))
	tried, err := l.try(controllerSubject, func([]frontend) {})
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
		targets = append(targets, f.target)
	}
	stream := l.client.StartStream(outageFlags.interval, targets...)
	l.OK(stream.AwaitRepliesAvoiding(l.Context(), ""))

	patience := l.config.patience + l.fault.settleTime
	ctx, cancel := context.WithTimeout(l.Context(), patience)
	defer cancel()
	struck := time.Now()
	l.fault.strike(l, holder)
	react(frontends)
	var tried trial
	var err error
	if l.fault.sibling {
		tried, err = l.awaitWithdrawal(ctx, stream, frontends[0], struck)
	} else {
		err = stream.AwaitRepliesAvoiding(ctx, holder.IP)
		// A second move or status write could bring another gap.
		l.OK(pause(l.Context(), proxyCatchUp))
		tried = trialOfMove(stream.Stop(), holder.IP, struck)
	}
	if err != nil {
		l.OK(context.Cause(l.Context()))
		return trial{}, fmt.Errorf("%w: the outage was not over %s after the fault", errUnable, patience)
	}
	l.T.Logf("%s: longest gap %.3f s, over after %.3f s", who, tried.gap.Seconds(), tried.over.Seconds())
	l.fault.mend(l, holder)
	return tried, nil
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
