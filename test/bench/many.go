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
		if err == nil && count == b.manyServices && b.wants("many-at-rest") && b.manyRests == nil {
			b.manyRests, err = w.restRuns(ctx)
		}
		return err
	})
	return s, err
}

func (b *bench) manyServicesGrowth(ctx context.Context) error {
	var large []sample
	took, cpu, err := b.growthOf(ctx, fmt.Sprintf("Services on %d nodes", b.manyNodes), &large, b.serveManyOnce, b.manyServices)
	if err != nil {
		return err
	}
	// The time has no target, since at this size it is mostly the API server's.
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
