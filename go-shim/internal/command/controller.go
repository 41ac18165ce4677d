// Package command builds the command line: the stock controller manager, and the subcommands.
package command

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/version"
	"k8s.io/component-base/version/verflag"
	"k8s.io/klog/v2"

	"oxide-ccm/go-shim/internal/apilink"
	"oxide-ccm/go-shim/internal/core"
	"oxide-ccm/go-shim/internal/leader"
	"oxide-ccm/go-shim/internal/provider"
	"oxide-ccm/go-shim/internal/telemetry"
)

const description = `The Kubernetes cloud controller manager for Oxide racks. It initialises Nodes from
instances, removes dead ones, and serves LoadBalancer Services with floating IPs or
external subnets.

Subcommands (each has its own --help):
  status      Show who leads, and which Service is down and why
  check       Test the rack, the credentials, RBAC, Nodes and the firewall
  plan        Show what starting now would adopt, move, create or release
  addresses   List this cluster's addresses
  selftest    Try a temporary address on two instances, and time each call
  cleanup     List or remove what a cluster left in Oxide
  completion  Print a script for shell completion

Only selftest and cleanup change anything, and only with --yes.`

// New builds the root command.
func New() (*cobra.Command, error) {
	flags, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		return nil, err
	}
	changeDefaults(flags)

	ctx, stop := context.WithCancel(context.Background())
	var opened *core.Core
	var background sync.WaitGroup
	// The framework calls this once logging is configured.
	newCloud := func(framework *config.CompletedConfig) cloudprovider.Interface {
		klog.InfoS("Starting the Oxide cloud controller manager", "version", core.Version)
		background.Go(func() { telemetry.ForwardLogs(ctx, opened) })
		if err := connect(ctx, framework); err != nil {
			klog.ErrorS(err, "Cannot prepare the connection to the API server")
			klog.FlushAndExit(klog.ExitFlushTimeout, 1)
		}
		guard := leader.NewGuard(opened, framework)
		if framework.ComponentConfig.Generic.LeaderElection.LeaderElect {
			guard.Install(framework)
		}
		cloud := provider.New(ctx, opened, framework)
		stopOnSignal(ctx, cloud, guard, stop)
		return cloud
	}
	root := app.NewCloudControllerManagerCommand(flags, newCloud, controllers(), names.CCMControllerAliases(), cliflag.NamedFlagSets{}, ctx.Done())
	root.Use, root.Long = "oxide-cloud-controller-manager", description
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(subcommands()...)

	runFramework := root.RunE
	root.RunE = func(cmd *cobra.Command, args []string) error {
		defer stop()
		// The framework would print only its own version, as it still does for --version=raw.
		if cmd.Flags().Lookup("version").Value.String() == string(verflag.VersionTrue) {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s %s (Kubernetes libraries %s)\n", root.Use, core.Version, version.Get().GitVersion)
			return err
		}
		verflag.PrintAndExitIfRequested()
		if err := apilink.PingOften(); err != nil {
			return err
		}
		if opened, err = open(flags); err != nil {
			return err
		}
		defer func() {
			stop()
			background.Wait()
			opened.Close()
		}()
		if err := telemetry.RegisterMetrics(opened); err != nil {
			return err
		}
		// The framework ignores a stop while it waits for the API server, or for its turn in a leader migration.
		ended := make(chan error, 1)
		go func() { ended <- runFramework(cmd, args) }()
		select {
		case err := <-ended:
			return err
		case <-ctx.Done():
			return nil
		}
	}
	return root, nil
}

func stopOnSignal(ctx context.Context, cloud *provider.Cloud, guard *leader.Guard, stop func()) {
	signalled, release := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	context.AfterFunc(signalled, func() {
		// A second signal ends the process at once.
		release()
		if err := cloud.Drain(ctx); err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "Cannot wait for moves under way")
		}
		if err := guard.Release(ctx); err != nil && ctx.Err() == nil {
			klog.ErrorS(err, "Cannot give up the lease, so the next leader waits for it to run out")
		}
		stop()
	})
}

// changeDefaults runs before the flags are parsed, so an explicit one still wins.
func changeDefaults(flags *options.CloudControllerManagerOptions) {
	// The framework does one thing at a time at 20 requests a second. The core bounds what reaches the rack.
	flags.NodeController.ConcurrentNodeSyncs = 32
	flags.NodeLifecycleController.ConcurrentNodeLifecycleSyncs = 32
	// A worker adds a finalizer and then only waits. In a long burst that wait is about 2 s.
	flags.ServiceController.ConcurrentServiceSyncs = 512
	flags.Generic.ClientConnection.QPS = 500
	flags.Generic.ClientConnection.Burst = 5000
	// A standby looks at the lease every 1 to 2.2 of these.
	flags.Generic.LeaderElection.RetryPeriod.Duration = time.Second
	// There is no webhook, and making its two RSA keys would hold up every start.
	flags.WebhookServing.BindPort = 0
	// Otherwise a start without the API server is fatal. The client CA is still read once it is back.
	flags.Authentication.TolerateInClusterLookupFailure = true
}

func controllers() map[string]app.ControllerInitFuncConstructor {
	all := maps.Clone(app.DefaultInitFuncConstructors)
	for name, ours := range map[string]app.InitFuncConstructor{
		names.ServiceLBController: provider.ServiceController,
		names.NodeRouteController: provider.RouteController,
	} {
		all[name] = app.ControllerInitFuncConstructor{InitContext: all[name].InitContext, Constructor: ours}
	}
	return all
}

// open checks the framework's flags too, so that one message lists every problem.
func open(flags *options.CloudControllerManagerOptions) (*core.Core, error) {
	shared := flags.KubeCloudShared
	opening := core.Options{
		CloudProvider: shared.CloudProvider.Name,
		ClusterName:   shared.ClusterName,
		ClusterCIDR:   shared.ClusterCIDR,
		SettingsPath:  shared.CloudProvider.CloudConfigFile,
	}
	// The core has the better words for a missing --cloud-provider.
	shared.CloudProvider.Name = provider.Name
	invalid := flags.Validate(app.ControllerNames(controllers()), app.ControllersDisabledByDefault.List(), names.CCMControllerAliases(), app.AllWebhooks, app.DisabledByDefaultWebhooks)
	all := utilerrors.Flatten(utilerrors.NewAggregate(append(flags.NodeController.Validate(), invalid, checkKubeconfig(flags))))
	if all != nil {
		for _, problem := range all.Errors() {
			opening.Problems = append(opening.Problems, problem.Error())
		}
	}
	return core.Open(opening)
}

func checkKubeconfig(flags *options.CloudControllerManagerOptions) error {
	path := flags.Generic.ClientConnection.Kubeconfig
	if path == "" && flags.Master == "" {
		if _, err := rest.InClusterConfig(); errors.Is(err, rest.ErrNotInCluster) {
			return errors.New("--kubeconfig is needed outside a pod")
		}
		return nil
	}
	if _, err := clientcmd.BuildConfigFromFlags(flags.Master, path); err != nil {
		return fmt.Errorf("--kubeconfig: %w", err)
	}
	return nil
}
