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

	"oxide-ccm/go-shim/internal/core"
	"oxide-ccm/go-shim/internal/provider"
)

const readTimeout = 5 * time.Minute

// subcommand is what all of them have in common: the core, and the output.
type subcommand struct {
	*cobra.Command
	options core.Options
	output  string
	timeout time.Duration
	// failure is the error when the answer says that something is wrong.
	failure string
}

func subcommands() []*cobra.Command {
	return []*cobra.Command{
		status(),
		explainer("check", "Test the rack, the credentials, RBAC, Nodes and the firewall. Exits non-zero on a failure."),
		explainer("plan", "Show what starting now would adopt, move, create or release."),
		explainer("addresses", "List this cluster's addresses with their Service, holder and state. Without a cluster, list every marked one in the project."),
		selftest(),
		cleanup(),
	}
}

type asker func(context.Context, *core.Core) (core.Answer, error)

func newSubcommand(name, summary, more string, ask asker) *subcommand {
	s := &subcommand{
		options: core.Options{CloudProvider: provider.Name, ReadOnly: true},
		timeout: readTimeout,
		failure: "some checks failed",
	}
	s.Command = &cobra.Command{
		Use:   name,
		Short: summary,
		Long:  summary + "\n" + more,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return s.run(cmd.Context(), ask) },
	}
	// The root's own help would list the framework's flags.
	plain := &cobra.Command{}
	s.SetHelpFunc(plain.HelpFunc())
	s.SetUsageFunc(plain.UsageFunc())
	s.Flags().StringVar(&s.options.SettingsPath, "cloud-config", "", "Path to the controller's settings file.")
	s.Flags().StringVarP(&s.output, "output", "o", "table", "Output format: table or json.")
	return s
}

// explainer is a subcommand that reads both Oxide and the cluster.
func explainer(name, summary string) *cobra.Command {
	var cluster clusterFlags
	ask := func(ctx context.Context, opened *core.Core) (core.Answer, error) {
		client, unread := cluster.connect(nil)
		if client == nil {
			return opened.Explain(ctx, core.Question{Command: name, Cluster: unread})
		}
		return opened.Explain(ctx, provider.Snapshot(ctx, opened, client, name))
	}
	s := newSubcommand(name, summary, "It reads the same OXIDE_* variables as the controller, and changes nothing.", ask)
	if name == "addresses" {
		s.failure = "the external subnets could not be listed"
	}
	cluster.add(s.Command)
	s.Flags().BoolVar(&cluster.off, "no-cluster", false, "Read only Oxide, even if there is a kubeconfig.")
	s.Flags().StringVar(&s.options.ClusterName, "cluster-name", "kubernetes", "The controller's --cluster-name.")
	s.Flags().StringVar(&s.options.ClusterCIDR, "cluster-cidr", "", "The controller's --cluster-cidr.")
	return s.Command
}

func (s *subcommand) run(ctx context.Context, ask asker) error {
	format := strings.ToLower(strings.TrimSpace(s.output))
	if format != "table" && format != "json" {
		s.options.Problems = append(s.options.Problems, fmt.Sprintf("--output is %q; it takes table or json", s.output))
	}
	opened, err := core.Open(s.options)
	if err != nil {
		return err
	}
	defer opened.Close()
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()

	answer, err := ask(ctx, opened)
	if err != nil {
		return err
	}
	if format == "json" {
		encoder := json.NewEncoder(s.OutOrStdout())
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(answer.JSON)
	} else {
		_, err = io.WriteString(s.OutOrStdout(), answer.Text)
	}
	if err == nil && answer.Failed {
		return errors.New(s.failure)
	}
	return err
}
