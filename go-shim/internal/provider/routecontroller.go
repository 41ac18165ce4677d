package provider

import (
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
)

// RouteController starts the stock route controller, which patches all Nodes at once.
func RouteController(init app.ControllerInitContext, framework *config.CompletedConfig, cloud cloudprovider.Interface) app.InitFunc {
	own := *framework.Config
	own.ClientBuilder = limitedClients{own.ClientBuilder}
	return app.StartRouteControllerWrapper(init, own.Complete(), cloud)
}
