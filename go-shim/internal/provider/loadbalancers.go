package provider

import (
	"context"
	"runtime/debug"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cloud-provider/api"

	"oxide-ccm/go-shim/internal/core"
)

// blockedRetry is the framework's longest back-off. The core goes on by itself, so asking sooner only adds Events.
const blockedRetry = 5 * time.Minute

const (
	// maxWaitingCalls keeps the rest of a burst here, since a call that waits long in the core ends in a Warning.
	maxWaitingCalls = 32
	// endOfBurst is how long after the last call the memory that a burst took is given back.
	endOfBurst = 2 * time.Second
)

type loadBalancers struct {
	core    *core.Core
	waiting *semaphore.Weighted
	tidyUp  *time.Timer
}

func newLoadBalancers(c *core.Core) loadBalancers {
	return loadBalancers{c, semaphore.NewWeighted(maxWaitingCalls), time.AfterFunc(endOfBurst, debug.FreeOSMemory)}
}

func (l loadBalancers) inTurn(ctx context.Context, call func(context.Context, *corev1.Service) error, service *corev1.Service) error {
	if err := l.waiting.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.waiting.Release(1)
	defer l.tidyUp.Reset(endOfBurst)
	return call(ctx, service)
}

func (l loadBalancers) GetLoadBalancer(ctx context.Context, _ string, service *corev1.Service) (*corev1.LoadBalancerStatus, bool, error) {
	exists, err := l.core.LoadBalancerExists(ctx, service.UID)
	return &service.Status.LoadBalancer, exists, err
}

// GetLoadBalancerName has no caller in the stock controller. Addresses are found by their mark, not by a name.
func (l loadBalancers) GetLoadBalancerName(_ context.Context, _ string, service *corev1.Service) string {
	return service.Namespace + "/" + service.Name
}

// EnsureLoadBalancer returns the status it was handed. The core has published the real one,
// and an unchanged status makes the framework skip its own patch, which has no preconditions.
func (l loadBalancers) EnsureLoadBalancer(ctx context.Context, _ string, service *corev1.Service, _ []*corev1.Node) (*corev1.LoadBalancerStatus, error) {
	err := l.inTurn(ctx, l.core.EnsureLoadBalancer, service)
	if core.IsBlocked(err) {
		err = api.NewRetryError(err.Error(), blockedRetry)
	}
	return &service.Status.LoadBalancer, err
}

// UpdateLoadBalancer has nothing to do, since the floating-IP loop follows Nodes by itself.
func (loadBalancers) UpdateLoadBalancer(context.Context, string, *corev1.Service, []*corev1.Node) error {
	return nil
}

func (l loadBalancers) EnsureLoadBalancerDeleted(ctx context.Context, _ string, service *corev1.Service) error {
	return l.inTurn(ctx, l.core.ReleaseLoadBalancer, service)
}
