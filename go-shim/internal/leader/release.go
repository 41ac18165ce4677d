package leader

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

const releaseTimeout = 3 * time.Second

// Release stops all writes for good, and then gives up the leases that are still ours.
func (g *Guard) Release(ctx context.Context) (err error) {
	var leases []*lease
	g.update(func() { g.stopped, leases = true, slices.Clone(g.leases) })
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	// The main lease goes last, so that whoever takes it finds the migration lease free.
	for _, l := range slices.Backward(leases) {
		// A renewal may still be on its way.
		err = errors.Join(err, retry.RetryOnConflict(retry.DefaultRetry, func() error { return g.release(ctx, l) }))
	}
	return err
}

// release leaves the lease as client-go's own release does.
func (g *Guard) release(ctx context.Context, l *lease) error {
	client := g.unguarded.CoordinationV1().Leases(l.name.Namespace)
	current, err := client.Get(ctx, l.name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil || ptr.Deref(current.Spec.HolderIdentity, "") != l.identity {
		return err
	}
	now := metav1.NowMicro()
	current.Spec.HolderIdentity, current.Spec.LeaseDurationSeconds = new(""), new(int32(1))
	current.Spec.AcquireTime, current.Spec.RenewTime = &now, &now
	if _, err = client.Update(ctx, current, metav1.UpdateOptions{}); err == nil {
		klog.InfoS("Gave up the lease", "lease", l.name)
	}
	return err
}
