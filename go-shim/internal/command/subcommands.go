package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"oxide-ccm/go-shim/internal/core"
	"oxide-ccm/go-shim/internal/provider"
)

const (
	subcommandTimeout = 5 * time.Minute
	kubernetesTimeout = 20 * time.Second
)

type subcommandFlags struct {
	core       core.Options
	kubeconfig string
	as         string
	noCluster  bool
	output     string
}

func subcommands() []*cobra.Command {
	return []*cobra.Command{
		subcommand("check", "Test the rack, the credentials, RBAC, Nodes and the firewall. Exits non-zero on a failure."),
		subcommand("plan", "Show what starting now would adopt, move, create or release."),
		subcommand("addresses", "List this cluster's floating IPs with their Service, holder and state. Without a cluster, list every marked one in the project."),
	}
}

func subcommand(name, summary string) *cobra.Command {
	flags := subcommandFlags{core: core.Options{CloudProvider: provider.Name, ReadOnly: true}}
	cmd := &cobra.Command{
		Use:   name,
		Short: summary,
		Long:  summary + "\nIt reads the same OXIDE_* variables as the controller, and changes nothing.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return flags.run(cmd.Context(), name, cmd.OutOrStdout()) },
	}
	// The root's own help would list the framework's flags.
	plain := &cobra.Command{}
	cmd.SetHelpFunc(plain.HelpFunc())
	cmd.SetUsageFunc(plain.UsageFunc())

	set := cmd.Flags()
	set.StringVar(&flags.kubeconfig, "kubeconfig", "", "Path to a kubeconfig. By default the one kubectl would use, or the pod's ServiceAccount.")
	set.StringVar(&flags.as, "as", "", "User to act as, such as system:serviceaccount:<namespace>:<name> to check the controller's RBAC.")
	set.BoolVar(&flags.noCluster, "no-cluster", false, "Read only Oxide, even if there is a kubeconfig.")
	set.StringVar(&flags.core.SettingsPath, "cloud-config", "", "Path to the controller's settings file.")
	set.StringVar(&flags.core.ClusterName, "cluster-name", "kubernetes", "The controller's --cluster-name.")
	set.StringVar(&flags.core.ClusterCIDR, "cluster-cidr", "", "The controller's --cluster-cidr.")
	set.StringVarP(&flags.output, "output", "o", "table", "Output format: table or json.")
	return cmd
}

func (f *subcommandFlags) run(ctx context.Context, name string, out io.Writer) error {
	format := strings.ToLower(strings.TrimSpace(f.output))
	if format != "table" && format != "json" {
		f.core.Problems = append(f.core.Problems, fmt.Sprintf("--output is %q; it takes table or json", f.output))
	}
	opened, err := core.Open(f.core)
	if err != nil {
		return err
	}
	defer opened.Close()
	ctx, cancel := context.WithTimeout(ctx, subcommandTimeout)
	defer cancel()

	answer, err := opened.Explain(ctx, f.question(ctx, name, opened))
	if err != nil {
		return err
	}
	if format == "json" {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(answer.JSON)
	} else {
		_, err = io.WriteString(out, answer.Text)
	}
	if err == nil && answer.Failed {
		return errors.New("some checks failed")
	}
	return err
}

func (f *subcommandFlags) question(ctx context.Context, name string, opened *core.Core) core.Question {
	client, err := f.connect()
	switch {
	case err != nil:
		return core.Question{Command: name, Cluster: core.ClusterFailed(err, nil)}
	case client == nil:
		return core.Question{Command: name, Cluster: core.ClusterAbsent()}
	}
	return provider.Snapshot(ctx, opened, client, name)
}

// connect returns nil if there is no cluster to read.
func (f *subcommandFlags) connect() (*kubernetes.Clientset, error) {
	if f.noCluster {
		return nil, nil
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	// kubectl's rules would also copy a kubeconfig from its old place.
	rules.ExplicitPath, rules.MigrationRules = f.kubeconfig, nil
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) && f.kubeconfig == "" {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	config.Timeout, config.QPS, config.Burst = kubernetesTimeout, 50, 100
	if f.as != "" {
		config.Impersonate.UserName = f.as
	}
	return kubernetes.NewForConfig(config)
}
