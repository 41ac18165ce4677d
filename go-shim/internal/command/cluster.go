package command

import (
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/transport"

	"oxide-ccm/go-shim/internal/core"
)

const kubernetesTimeout = 20 * time.Second

// clusterFlags say how a subcommand reaches Kubernetes.
type clusterFlags struct {
	kubeconfig string
	as         string
	off        bool
}

func (f *clusterFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.kubeconfig, "kubeconfig", "", "Path to a kubeconfig. By default the one kubectl would use, or the pod's ServiceAccount.")
	cmd.Flags().StringVar(&f.as, "as", "", "User to act as, such as system:serviceaccount:<namespace>:<name> to check the controller's RBAC.")
}

// connect returns a client, or else why there is none. wrap may be nil.
func (f *clusterFlags) connect(wrap transport.WrapperFunc) (*kubernetes.Clientset, core.ClusterState) {
	if f.off {
		return nil, core.ClusterAbsent()
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	// kubectl's rules would also copy a kubeconfig from its old place.
	rules.ExplicitPath, rules.MigrationRules = f.kubeconfig, nil
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) && f.kubeconfig == "" {
		return nil, core.ClusterAbsent()
	}
	if err != nil {
		return nil, core.ClusterFailed(err, nil)
	}
	config.Timeout, config.QPS, config.Burst = kubernetesTimeout, 50, 100
	config.Wrap(wrap)
	if f.as != "" {
		config.Impersonate.UserName = f.as
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, core.ClusterFailed(err, nil)
	}
	return client, nil
}
