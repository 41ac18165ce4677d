package provider

import (
	"context"
	"time"

	"k8s.io/client-go/informers"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	controllermanager "k8s.io/controller-manager/app"

	"oxide-ccm/go-shim/internal/core"
)

// standBy shows the core the Nodes and Services while another replica leads.
// It has informers of its own, so that a new leader's still begin with a list.
func standBy(ctx context.Context, c *core.Core, framework *config.CompletedConfig) (end func()) {
	generic := framework.ComponentConfig.Generic
	if !generic.LeaderElection.LeaderElect ||
		!controllermanager.IsControllerEnabled(names.ServiceLBController, app.ControllersDisabledByDefault, generic.Controllers) {
		return func() {}
	}
	waiting, stop := context.WithCancel(ctx)
	// A replica that finds the lease free is spared the lists.
	time.AfterFunc(generic.LeaderElection.RetryPeriod.Duration, func() {
		isNeeded, err := c.StandBy(waiting)
		if report(waiting, err); !isNeeded {
			return
		}
		factory := informers.NewSharedInformerFactoryWithOptions(framework.VersionedClient, 0, informers.WithTransform(trim))
		follow(waiting, c.ObserveAsStandby, factory.Core().V1().Nodes().Informer(), factory.Core().V1().Services().Informer())
		factory.Start(waiting.Done())
	})
	return func() {
		stop()
		report(ctx, c.TakeOver(ctx))
	}
}
