// Package provider connects the cloud-provider framework and Kubernetes to the core. It decides nothing.
package provider

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app/config"

	"oxide-ccm/go-shim/internal/core"
)

// Name is the value of --cloud-provider.
const Name = "oxide"

// Cloud implements cloudprovider.Interface.
type Cloud struct {
	core *core.Core
	// reader has the identity that the framework's informers have.
	reader  kubernetes.Interface
	clients cloudprovider.ControllerClientBuilder
	// stop closes when the process is about to exit.
	stop <-chan struct{}
	// endStandby returns once the core has been told that this replica leads.
	endStandby func()
	// events is nil on a standby.
	events atomic.Pointer[eventQueue]
	// With --enable-leader-migration the framework starts us once for each of two locks.
	initialised, started sync.Once
}

// New builds the provider. Standbys do so too, so it starts nothing that writes.
func New(ctx context.Context, c *core.Core, framework *config.CompletedConfig) *Cloud {
	report(ctx, tellMachine(ctx, c, framework.Kubeconfig))
	trimInformers(framework.SharedInformers)
	return &Cloud{core: c, reader: framework.VersionedClient, stop: ctx.Done(), endStandby: standBy(ctx, c, framework)}
}

// Initialize is called once this replica leads. With leader election, no signal closes its channel.
func (c *Cloud) Initialize(clients cloudprovider.ControllerClientBuilder, _ <-chan struct{}) {
	c.initialised.Do(func() {
		c.endStandby()
		c.clients = clients
	})
}

// SetInformers follows Initialize, and starts the traffic in both directions.
func (c *Cloud) SetInformers(factory informers.SharedInformerFactory) {
	c.started.Do(func() { c.start(factory) })
}

func (c *Cloud) start(factory informers.SharedInformerFactory) {
	ctx := wait.ContextForChannel(c.stop)
	// With --use-service-account-credentials the name picks the account, and this one may write Service status.
	const identity = "service-controller"
	// Each client has its own rate limit, so a flood of Events cannot delay a status.
	w := &writer{core: c.core, client: c.clients.ClientOrDie(identity), services: factory.Core().V1().Services().Lister()}
	// And this one the status of Nodes and pods.
	w.nodes.client = c.clients.ClientOrDie("node-controller")
	c.events.Store(newEventQueue(ctx, c.clients.ClientOrDie(identity).CoreV1().Events("")))
	go w.run(ctx, c.events.Load())

	f := &feed{core: c.core, client: c.reader, podClient: w.nodes.client}
	synced := follow(ctx, c.core.Observe, factory.Core().V1().Nodes().Informer(), factory.Core().V1().Services().Informer())
	go f.run(ctx, synced)
}

// Drain lets moves under way finish, and their Events go out, before the process exits.
func (c *Cloud) Drain(ctx context.Context) error {
	events := c.events.Load()
	if events == nil {
		return nil
	}
	events.hurry()
	defer events.flush()
	return c.core.Drain(ctx)
}

// InstancesV2 implements cloudprovider.Interface.
func (c *Cloud) InstancesV2() (cloudprovider.InstancesV2, bool) { return instances{c.core}, true }

// LoadBalancer implements cloudprovider.Interface.
func (c *Cloud) LoadBalancer() (cloudprovider.LoadBalancer, bool) {
	return newLoadBalancers(c.core), true
}

// Routes is unsupported unless enabled, because offering it without --cluster-cidr is fatal.
func (c *Cloud) Routes() (cloudprovider.Routes, bool) { return routes{c.core}, c.core.Routes }

// Instances is superseded by InstancesV2.
func (c *Cloud) Instances() (cloudprovider.Instances, bool) { return nil, false }

// Zones is superseded by InstancesV2.
func (c *Cloud) Zones() (cloudprovider.Zones, bool) { return nil, false }

// Clusters is unsupported.
func (c *Cloud) Clusters() (cloudprovider.Clusters, bool) { return nil, false }

// ProviderName implements cloudprovider.Interface.
func (c *Cloud) ProviderName() string { return Name }

// HasClusterID is true because ownership rests on Service UIDs, which every cluster has.
func (c *Cloud) HasClusterID() bool { return true }
