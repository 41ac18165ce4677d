package provider

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/controllers/service"
	controllermanager "k8s.io/controller-manager/app"
	"k8s.io/controller-manager/controller"
)

// ServiceController starts the stock service controller and the floating-IP loop, so --controllers switches both.
func ServiceController(init app.ControllerInitContext, framework *config.CompletedConfig, cloud cloudprovider.Interface) app.InitFunc {
	return func(ctx context.Context, shared controllermanager.ControllerContext) (controller.Interface, bool, error) {
		c, informers := cloud.(*Cloud), framework.SharedInformers.Core().V1()
		if !c.core.ServeUnclassed {
			// It would put its finalizer and Events on another load balancer's Services.
			return nil, true, c.core.StartLoadBalancers(ctx)
		}
		client := c.events.Load().holding(limitedClients{framework.ClientBuilder}.ClientOrDie(init.ClientName))
		stock, err := service.New(c, client, informers.Services(), unchangingNodes{informers.Nodes().Informer()},
			framework.ComponentConfig.KubeCloudShared.ClusterName, utilfeature.DefaultFeatureGate)
		if err != nil {
			return nil, false, err
		}
		go stock.Run(ctx, int(framework.ComponentConfig.ServiceController.ConcurrentServiceSyncs), shared.ControllerManagerMetrics)
		return nil, true, c.core.StartLoadBalancers(ctx)
	}
}

// unchangingNodes is all that the stock service controller sees of Nodes, since the core has its own view.
// With the real ones, each Node that came or went would cost every Service a copy of the list and an Event.
type unchangingNodes struct{ cache.SharedIndexInformer }

func (n unchangingNodes) Informer() cache.SharedIndexInformer { return n }

// Lister has a placeholder, because an empty list earns each Service a Warning.
func (unchangingNodes) Lister() corelisters.NodeLister {
	nodes := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	_ = nodes.Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "placeholder"}})
	return corelisters.NewNodeLister(nodes)
}

func (n unchangingNodes) AddEventHandlerWithResyncPeriod(cache.ResourceEventHandler, time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return n.AddEventHandlerWithOptions(cache.ResourceEventHandlerFuncs{}, cache.HandlerOptions{ResyncPeriod: new(time.Duration(0))})
}
