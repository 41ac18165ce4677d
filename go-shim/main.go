// Command oxide-cloud-controller-manager runs the Kubernetes cloud controllers for an Oxide rack.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"
	_ "k8s.io/component-base/metrics/prometheus/clientgo"
	_ "k8s.io/component-base/metrics/prometheus/version"

	"oxide-ccm/go-shim/internal/command"
)

func main() {
	// A write to a closed socket on one of the core's threads would otherwise end the process.
	signal.Ignore(syscall.SIGPIPE)
	// The live heap is small, so collecting three times as often costs little.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(33)
	}

	root, err := command.New()
	if err == nil {
		err = cli.RunNoErrOutput(root)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", command.Printable(err.Error()))
		os.Exit(1)
	}
}
