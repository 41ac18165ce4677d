package main

import (
	"context"
	"fmt"
	"time"
)

// serveManyOnce uses the same Nodes at any size, so that only the number of Services differs.
// The first run at full size leaves its Services to be measured at rest, since making them again takes long.
func (b *bench) serveManyOnce(ctx context.Context, who subject, count int) (s sample, err error) {
	err = b.inWorld(ctx, true, func(ctx context.Context, w *world) error {
		if err := w.setScene(ctx, who, b.manyNodes, 1); err != nil {
			return err
		}
		s, err = w.burstCost(ctx, fmt.Sprintf("%d Services, %s", count, who), func() (time.Duration, error) { return w.serve(ctx, count) })
		if err == nil && who == controllerSubject && count == b.manyServices && b.wants("many-at-rest") && b.manyRests == nil {
			b.manyRests, err = w.restRuns(ctx)
		}
		return err
	})
	return s, err
}

func (b *bench) manyServicesGrowth(ctx context.Context) error {
	items := fmt.Sprintf("Services on %d nodes", b.manyNodes)
	large, err := b.againstFloor(ctx, b.serveManyOnce, b.manyServices, fmt.Sprint(b.manyServices, " ", items), "Service", 3)
	if err != nil {
		return err
	}
	took, cpu, err := b.growthOf(ctx, items, &large, b.serveManyOnce, b.manyServices)
	if err != nil {
		return err
	}
	// The time is held against the floor alone, since the API server's own share grows faster than the work.
	took.Target, took.Verdict = "", ""
	b.report.add(took, cpu)
	return nil
}

func (b *bench) manyAtRest(ctx context.Context) error {
	if b.manyRests == nil {
		if _, err := b.serveManyOnce(ctx, controllerSubject, b.manyServices); err != nil {
			return err
		}
	}
	work := fmt.Sprintf("%d Services at rest", b.manyServices)
	b.report.add(restRows(work, b.manyRests)...)
	b.report.note("%s: on %d Nodes without images. Each run is a new process, without leader election, watched for %s.",
		work, b.manyNodes, b.restWindow)
	return nil
}
